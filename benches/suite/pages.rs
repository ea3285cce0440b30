//! How fast the back office answers over a long history, and what it costs a running campaign.

use std::time::{Duration, Instant};

use fanfare::{
    campaign,
    model::{CampaignId, Role, State},
};
use fanfare_sandbox::Population;
use reqwest::{Method, RequestBuilder};

use crate::{
    harness::{
        Db,
        rig::Rig,
        web::{Client, Server},
    },
    history,
    measure::{DATABASES, Pinned, median, rate, rig, without_limits},
    sending::A_FIFTH_ON_HUAWEI,
};

const POPULATION: Population = A_FIFTH_ON_HUAWEI;
const VIEWS: usize = 100;
/// As the script has it.
const REFRESH: Duration = Duration::from_millis(1500);

pub async fn run() {
    for db in DATABASES {
        let rig = rig(db, POPULATION, 50).await.set("APPS__DEMO__FCM__RAMP_UP", "0s");
        history::fill(&rig, db, 200).await;
        let server = rig.serve().await;
        viewing(&rig, &server, db).await;
        server.daemon.kill().await;
        watching(&without_limits(rig), db).await;
    }
}

/// With a campaign running at the default rates.
async fn viewing(rig: &Rig, server: &Server, db: Db) {
    let admin = server.user("viewer", Role::Admin).await;
    let draft = rig.create("").await;
    let file = tokio::fs::File::open(rig.path("numbers.csv")).await.unwrap();
    let list = rig.campaign(draft).await.list_id;
    let upload = admin.upload(file).await;
    let running = rig.create("--now").await;
    rig.until(running, "sending", |campaign| campaign.counts.accepted > 0).await;

    let paths = format!(
        "/ /campaigns /campaigns/1 /campaigns/{running} /campaigns/{running}/edit /campaigns/{draft}/schedule \
         /campaigns/new /uploads/{upload}/list /lists/{list} /devices /opt-outs /jobs /users /keys /test-phones /audit"
    );
    let look_up =
        admin.request(Method::POST, "/numbers").form(&[("number", Population::number(7).to_string())]);
    for (name, request) in
        paths.split(' ').map(|path| (path, admin.request(Method::GET, path))).chain([("look-up", look_up)])
    {
        let mut times = Vec::new();
        for _ in 0..VIEWS {
            times.push(view(request.try_clone().unwrap()).await);
        }
        times.sort();
        println!(
            "{db:?}, {name}: median {:.1?}, 95th percentile {:.1?}",
            times[VIEWS / 2],
            times[VIEWS * 95 / 100]
        );
    }
    campaign::cancel(&rig.fanfare, running).await.expect("the campaign outlasts the views");
    rig.reaches(running, State::Cancelled).await;
}

/// Flat out on one core, where whatever the pages take is missing from the rate.
async fn watching(rig: &Rig, db: Db) {
    let cores = Pinned::new();
    std::fs::remove_file(rig.path("log")).unwrap();
    let server = Server::of(rig, cores.daemon(rig)).await;
    let admin = server.user("watcher", Role::Admin).await;
    let mut rates = [vec![], vec![]];
    for _ in 0..3 {
        for (rates, pages) in rates.iter_mut().zip([0, 10]) {
            let id = rig.create("").await;
            rig.sandbox.reset();
            rig.run(&format!("campaign schedule {id} --now")).await;
            watch(&admin, rig, id, pages).await;
            rates.push(rate(rig.fcm()));
        }
    }
    let [alone, watched] = rates.map(|rates| median(rates, |&rate| rate));
    let cost = 100.0 * (1.0 - watched / alone);
    println!(
        "{db:?}, one core: {alone:.0} FCM sends/s alone, {watched:.0} with ten open pages, which cost {cost:.1}%"
    );
}

async fn view(request: RequestBuilder) -> Duration {
    let began = Instant::now();
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 200, "{}", response.url());
    response.bytes().await.unwrap();
    began.elapsed()
}

/// Keeps so many of a campaign's pages open until it is done.
async fn watch(admin: &Client<'_>, rig: &Rig, id: CampaignId, pages: usize) {
    while rig.campaign(id).await.status.state != State::Done {
        let views = (0..pages).map(|_| view(admin.request(Method::GET, &format!("/campaigns/{id}"))));
        tokio::join!(futures::future::join_all(views), tokio::time::sleep(REFRESH));
    }
}
