//! A campaign's whole life, through the command line, the API and the pages. A tenth of it fails.

use std::time::{Duration, Instant};

use fanfare::model::{CampaignId, State};
use fanfare_sandbox::Population;

use crate::{
    doors::{DOORS, Door, Doors},
    harness::{Db, rig::Rig, web::Server},
    measure::{
        DATABASES, Pinned, Timed, Usage, ended, sandbox, send_campaign, site, stored_bytes, timed, wait_for,
        without_limits,
    },
};

const MIX: &[(usize, &str)] = &[(9, "fcm"), (1, "fcm:apnskey")];

pub async fn run(sizes: &[usize]) {
    for db in DATABASES {
        for &size in sizes {
            println!("\n| {db:?}, {size} rows | Command | API | Page |\n| --- | --- | --- | --- |");
            let rig = Rig::without_devices(site(db), Population { size, mix: MIX }, sandbox(50)).await;
            live_through(&without_limits(rig), db).await;
        }
    }
}

async fn live_through(rig: &Rig, db: Db) {
    let mut bytes = vec![stored_bytes(rig, db).await];
    let devices = timed(rig.command("device import devices.csv")).await;
    bytes.push(stored_bytes(rig, db).await);
    let list =
        timed(rig.command("campaign create --now --title Hello --body World --file numbers.csv")).await;
    bytes.push(stored_bytes(rig, db).await);
    let sent = {
        let cores = Pinned::new();
        send_campaign(rig, CampaignId(1), || cores.daemon(rig)).await
    };
    bytes.push(stored_bytes(rig, db).await);

    std::fs::remove_file(rig.path("log")).unwrap();
    let began = Instant::now();
    let daemon = rig.start_as(rig.command("serve"));
    wait_for(Duration::from_millis(1), async || rig.log().contains("ready").then_some(())).await;
    row("Start `serve`", [Some(began.elapsed().into()), None, None]);
    let server = Server::of(rig, daemon).await;
    let doors = Doors::new(rig, &server).await;

    row("Import devices", [Some(devices), None, None]);
    let again = doors.import(Door::Api, "devices.csv", r#"POST /devices/import {"upload_id":ID}"#).await;
    row("Upload them again", [None, Some(again), None]);
    let by_api = doors.import(Door::Api, "numbers.csv", r#"POST /lists {"upload_id":ID}"#).await;
    let by_page = doors.import(Door::Page, "numbers.csv", "POST /uploads/ID/list region=PK").await;
    row("Import a list", [list, by_api, by_page].map(Some));
    read(&doors).await;
    change(rig, &doors).await;
    let peak_mb = Usage::of(server.daemon.0.id().unwrap()).peak_mb;
    server.daemon.kill().await;
    row("Clean up", [Some(clean_up(rig).await), None, None]);

    let each: Vec<_> = bytes.array_windows().map(|[a, b]| (b - a) / rig.population.size as i64).collect();
    println!("\nSending on one core: {sent}\n`serve` peaked at {peak_mb:.1} MB over the table");
    println!("Bytes stored for each device, recipient and outcome: {each:?}");
}

/// A page's downloads are the API's, and no page waits for a count.
async fn read(doors: &Doors<'_>) {
    let number = Population::number(9).0;
    let features = [
        ("List campaigns", ["campaign list", "GET /campaigns", "GET /campaigns"]),
        ("Show", ["campaign show 1", "GET /campaigns/1", "GET /campaigns/1"]),
        ("Count devices", ["device count", "GET /devices/counts", ""]),
        ("Count a list's reach", ["", "GET /lists/1/reach", ""]),
        (
            "Look a number up",
            [
                &format!("device show +{number}"),
                &format!(r#"POST /numbers/look-up {{"msisdn":"+{number}"}}"#),
                &format!("POST /numbers number=%2B{number}"),
            ],
        ),
        ("Export outcomes", ["campaign export 1", "GET /campaigns/1/export", ""]),
        ("Export devices", ["device export", "GET /devices/export", ""]),
    ];
    for (feature, asks) in features {
        through_each(feature, async |door| {
            let what = asks[door as usize];
            if what.is_empty() { None } else { Some(doors.ask(door, what).await) }
        })
        .await;
    }
}

async fn change(rig: &Rig, doors: &Doors<'_>) {
    let act = async |door, verb, id| match door {
        Door::Command => Some(doors.ask(door, &format!("campaign {verb} {id}")).await),
        Door::Api => Some(doors.ask(door, &format!("POST /campaigns/{id}/{verb}")).await),
        Door::Page => Some(doors.ask(door, &format!("POST /campaigns/{id}/{verb} once=")).await),
    };
    through_each("Retry", async |door| {
        let took = act(door, "retry", 1).await;
        assert_eq!(ended(rig, CampaignId(1)).await.status.state, State::Done);
        took
    })
    .await;
    through_each("Clone", async |door| act(door, "clone", 1).await).await;
    through_each("Cancel while sending", async |door| {
        let clone = CampaignId(2 + door as i64);
        rig.run(&format!("campaign rate {clone} {}", (rig.population.size / 10).min(8000))).await;
        rig.run(&format!("campaign schedule {clone} --now")).await;
        rig.until(clone, "sending", |campaign| campaign.counts.accepted > 0).await;
        let took = act(door, "cancel", clone.0).await;
        rig.reaches(clone, State::Cancelled).await;
        took
    })
    .await;
    let erase = format!("erase {}", Population::number(9));
    row("Erase a person", [Some(doors.ask(Door::Command, &erase).await), None, None]);
}

/// Has retention remove the campaign's outcomes and its list.
async fn clean_up(rig: &Rig) -> Timed {
    let mut raw = rig.raw().await;
    raw.run("UPDATE campaigns SET ended_at = 0").await;
    let mut worker = rig.command("worker --once");
    worker.envs([("FANFARE_RETENTION__DAYS", "1"), ("FANFARE_LOG", "warn")]);
    let took = timed(worker).await;
    assert_eq!(raw.number("SELECT COUNT(*) FROM deliveries").await, 0);
    took
}

async fn through_each(feature: &str, ask: impl AsyncFn(Door) -> Option<Timed>) {
    let mut cells = [None; 3];
    for door in DOORS {
        cells[door as usize] = ask(door).await;
    }
    row(feature, cells);
}

fn row(feature: &str, cells: [Option<Timed>; 3]) {
    let cells = cells.map(|cell| cell.map(|took| took.to_string()).unwrap_or_default());
    println!("| {feature} | {} |", cells.join(" | "));
}
