use std::sync::atomic::AtomicUsize;

use futures::future::join_all;

use super::*;

/// Issues numbered tokens, and takes a turn of the scheduler over each.
#[derive(Default)]
struct Counter {
    fetches: AtomicUsize,
    failing: AtomicBool,
}

impl Issuer for Arc<Counter> {
    fn issue(&self) -> BoxFuture<'_, Result<Grant, Answer>> {
        Box::pin(async {
            let number = self.fetches.fetch_add(1, Relaxed) + 1;
            tokio::task::yield_now().await;
            if self.failing.load(Relaxed) {
                return Err(unreadable_grant());
            }
            Ok(Grant { access_token: number.to_string(), lifetime: None })
        })
    }

    fn remedy(&self) -> &'static str {
        "replace the key"
    }
}

fn credentials() -> (Credentials, Arc<Counter>) {
    let counter = Arc::<Counter>::default();
    (Credentials::new(counter.clone(), Duration::from_secs(60)), counter)
}

async fn used_token(credentials: &Credentials) -> Arc<AccessToken> {
    let token = credentials.access_token().await.unwrap();
    token.first_used_at.get_or_init(|| token.issued_at);
    token
}

fn refuse(token: &Arc<AccessToken>) -> Verdict {
    token.settle(Reading::Unauthorized(Answer::unsent())).verdict
}

#[tokio::test]
async fn waiters_share_a_fetch_and_its_failure() {
    let (credentials, counter) = credentials();
    for (failing, fetches) in [(true, 1), (false, 2)] {
        counter.failing.store(failing, Relaxed);
        let tokens = join_all((0..20).map(|_| credentials.access_token())).await;
        assert!(tokens.iter().all(|token| token.is_err() == failing));
        assert_eq!(counter.fetches.load(Relaxed), fetches);
    }
}

#[tokio::test]
async fn late_refusal_of_an_old_token_keeps_the_new_one() {
    let (credentials, _) = credentials();
    let old = used_token(&credentials).await;
    assert_eq!(refuse(&old), Verdict::Unprocessed);
    used_token(&credentials).await;
    assert_eq!(refuse(&old), Verdict::Unprocessed);
    assert_eq!(used_token(&credentials).await.authorization(), "Bearer 2");
}

#[tokio::test]
async fn early_renewal_keeps_nobody_waiting() {
    let (credentials, _) = credentials();
    used_token(&credentials).await;
    credentials.state.lock().renew_at = Some(Instant::now());

    let meanwhile = credentials.access_token().now_or_never().unwrap().unwrap();
    assert_eq!(meanwhile.authorization(), "Bearer 1");
    let renewal = credentials.state.lock().fetch.clone().unwrap();
    renewal.await.unwrap();
    assert_eq!(used_token(&credentials).await.authorization(), "Bearer 2");
}

#[tokio::test]
async fn only_an_unbroken_run_of_refused_tokens_condemns_the_credentials() {
    let (credentials, _) = credentials();
    for _ in 1..PROMPT_STRIKES {
        assert_eq!(refuse(&used_token(&credentials).await), Verdict::Unprocessed);
    }
    // An acceptance overtaken by the refusal still breaks the run.
    let newest = credentials.state.lock().refused[0].clone();
    newest.settle(Reading::Final(Answer::new(Verdict::Accepted, "")));

    for _ in 1..PROMPT_STRIKES {
        assert_eq!(refuse(&used_token(&credentials).await), Verdict::Unprocessed);
    }
    assert_eq!(refuse(&used_token(&credentials).await), Verdict::Misconfigured);
}

#[tokio::test]
async fn tokens_that_waited_before_use_may_just_have_been_revoked() {
    let (credentials, _) = credentials();
    for _ in 0..PROMPT_STRIKES {
        let token = credentials.access_token().await.unwrap();
        token.first_used_at.get_or_init(|| token.issued_at + 4 * AT_ONCE);
        assert_eq!(refuse(&token), Verdict::Unprocessed);
    }
}
