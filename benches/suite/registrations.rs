//! How much of its rate a campaign keeps while an app's backend registers devices as fast as it can.

use std::time::{Duration, Instant};

use fanfare::model::Scope;
use fanfare_sandbox::Population;
use futures::{StreamExt, stream};
use serde_json::json;

use crate::{
    measure::{DATABASES, rig},
    sending::FCM_ONLY,
};

const RECIPIENTS: usize = 200_000;
const CALLERS: usize = 200;
const SPELL: Duration = Duration::from_secs(6);

pub async fn run() {
    for db in DATABASES {
        let rig = rig(db, Population { size: RECIPIENTS, ..FCM_ONLY }, 50)
            .await
            .set("APPS__DEMO__FCM__RAMP_UP", "0s");
        rig.create("--now").await;
        let server = rig.serve().await;
        let client = &server.key(Scope::Devices).await;
        rig.accepted(16_000).await;
        let now = || (Instant::now(), rig.fcm().accepted);
        let rate_since =
            |(began, had): (Instant, u64)| (rig.fcm().accepted - had) as f64 / began.elapsed().as_secs_f64();

        let start = now();
        tokio::time::sleep(SPELL).await;
        let alone = rate_since(start);

        let start = now();
        let register = |index| {
            let device = json!({"msisdn": Population::number(RECIPIENTS + index), "provider": "fcm", "token": format!("new-{index}")});
            client.send("POST /devices", device)
        };
        let calls = (0..).take_while(|_| start.0.elapsed() < SPELL).map(register);
        let registered = stream::iter(calls).buffer_unordered(CALLERS).count().await;
        println!(
            "{db:?}: {alone:.0} sends a second alone, and {:.0} beside {:.0} registrations a second",
            rate_since(start),
            registered as f64 / start.0.elapsed().as_secs_f64()
        );
    }
}
