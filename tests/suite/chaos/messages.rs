//! The single messages that go out amid the chaos.

use fanfare::{
    Msisdn, Provider,
    audience::device::{self, Registration},
    message::{self, NewMessage},
};
use fanfare_sandbox::Tally;
use serde_json::json;
use strum::VariantArray;

use super::losses::Lost;
use crate::harness::{eventually, rig::Rig};

const AT_ONCE: usize = 30;

#[derive(Default)]
pub struct Messages {
    stored: usize,
    audited: usize,
}

/// Each message has a device of its own, on no list, so the tally of its token is that of its id.
fn device(id: usize) -> Registration {
    let provider = Provider::VARIANTS[id % Provider::VARIANTS.len()];
    Registration::new(Msisdn(33_612_300_000 + id as i64), provider, format!("single{id}"))
}

impl Messages {
    /// Hands over some new ones, and the ones before again, as a sender would that missed the answer.
    pub async fn send_more(&mut self, rig: &Rig) {
        let first = self.stored;
        let end = self.stored + AT_ONCE;
        device::Registrar::start()
            .register(&rig.fanfare, "demo", (first..end).map(device).collect())
            .await
            .unwrap();
        let check = |id: usize| {
            let (id, to) = (id.to_string(), device(id).msisdn.to_string());
            let new =
                NewMessage { id, to, title: "Code".into(), body: "4711".into(), ..NewMessage::default() };
            new.check(&rig.fanfare).unwrap()
        };
        let messages: Vec<_> = (first.saturating_sub(AT_ONCE)..end).map(check).collect();
        message::store(&rig.fanfare, &messages).await.unwrap();
        self.stored = end;
    }

    pub async fn until_ended(&self, rig: &Rig) {
        let waiting = "SELECT COUNT(*) FROM message_deliveries WHERE state = 'waiting'";
        let mut raw = rig.raw().await;
        eventually("the last single message", async || (raw.number(waiting).await == 0).then_some(())).await;
    }

    /// Checks every message against a tally that began at the last audit, and returns the unconfirmed. Each
    /// has the time of its claim.
    pub async fn audit(&mut self, rig: &Rig, tally: &Tally) -> Vec<Lost> {
        let mut lost = Vec::new();
        for id in 0..self.stored {
            let Registration { provider, token, .. } = device(id);
            let accepted = tally.token(provider, &token).accepted;
            assert!(accepted <= u16::from(id >= self.audited), "message {id} was sent twice");
            if id < self.audited {
                continue;
            }
            let message = json!(message::find(&rig.fanfare, None, &id.to_string()).await.unwrap());
            if message["state"] == "unconfirmed" {
                let at = message["deliveries"][0]["at"].as_str().unwrap().parse().unwrap();
                lost.push(Lost::new(provider, at, &[token], tally));
            } else {
                assert!(message["state"] == "accepted" && accepted == 1, "{message}");
            }
        }
        self.audited = self.stored;
        lost
    }
}
