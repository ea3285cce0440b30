//! A forecast counts afresh, and an action with a revision applies to that revision only.

use fanfare::model::{Scope, State};
use fanfare_sandbox::{Options, Population};
use serde_json::json;

use crate::harness::{Db, Site, on_both, rig::Rig};

on_both!(
    a_forecast_is_what_sending_then_does,
    a_spread_goes_by_the_devices_of_today,
    a_stale_revision_changes_nothing,
    a_text_is_asked_about_unless_it_is_plain_what_is_meant,
);

const FCM: &[(usize, &str)] = &[(1, "fcm")];

async fn a_forecast_is_what_sending_then_does(db: Db) {
    let rig = Rig::new(db, 6000, &[(9, "fcm"), (1, "")]).await;
    rig.configure(&format!("{}\n[rules]\ncaps = [{{ limit = 1, per = \"1h\" }}]\n", rig.sandbox.config()));
    let numbers =
        |step| String::from_iter((0..6000).step_by(step).map(|it| format!("{}\n", Population::number(it))));
    let row = |index| format!("{},{}\n", Population::number(index), if index % 11 == 0 { "" } else { "Ali" });
    rig.write("named.csv", format!("msisdn,name\n{}", String::from_iter((0..6000).map(row))));
    let created = rig.json("campaign create --file named.csv --title 'Hi {{ name }}' --body B").await;
    assert_eq!(created["unfit"][0]["recipients"], 546);

    // All of this comes after the import.
    rig.write("out.csv", numbers(7));
    rig.run("opt-out import out.csv").await;
    rig.write("earlier.csv", numbers(3));
    rig.run("campaign create --file earlier.csv --title A --body B --now").await;
    let server = rig.serve().await;
    rig.reaches(fanfare::model::CampaignId(2), State::Done).await;

    let typed = rig.json("campaign forecast 1").await;
    let called = server.key(Scope::View).await.call("GET /campaigns/1/forecast").await;
    let figure =
        |name: &str| typed[name].as_i64().filter(|figure| *figure > 0 && called[name] == *figure).unwrap();
    rig.run("campaign schedule 1 --now").await;
    let counts = rig.reaches(fanfare::model::CampaignId(1), State::Done).await.counts;
    assert_eq!(
        [counts.accepted, counts.no_device, counts.failed, counts.suppressed],
        [
            figure("will_be_sent"),
            figure("no_device"),
            figure("unfit"),
            figure("opted_out") + figure("capped")
        ]
    );
}

async fn a_spread_goes_by_the_devices_of_today(db: Db) {
    let population = Population { size: 600, mix: &[(1, "fcm"), (1, "")] };
    let rig = Rig::without_devices(Site::new(db), population, Options::default()).await;
    let id = rig.create("").await;
    assert_eq!(rig.json("campaign forecast 1").await["will_be_sent"], 0);
    rig.run("device import devices.csv").await;
    assert_eq!(rig.json(&format!("campaign rate {id} --spread-over 1m")).await["rate"], 5);
    let spread = rig.campaign(rig.create("--at '2099-05-17 18:00' --spread-over 2h").await).await.status;
    assert_eq!((spread.state, spread.rate.unwrap().per_hour), (State::Scheduled, 150));
}

async fn a_stale_revision_changes_nothing(db: Db) {
    let rig = Rig::new(db, 10, FCM).await;
    let server = rig.serve().await;
    let api = server.key(Scope::Operate).await;
    let id = rig.create("--expires '2099-05-17 18:00'").await;
    let seen = rig.campaign(id).await.status.revision;
    let edited = rig.json(&format!("campaign edit 1 --body 'Rs 99' --revision {seen}")).await;

    for (call, mut body) in [
        ("PUT /campaigns/1/content", json!({"title": "New", "body": "World"})),
        ("PUT /campaigns/1/type", json!({"type": "urgent"})),
        ("POST /campaigns/1/schedule", json!({"now": true})),
        ("POST /campaigns/1/resume", json!({})),
    ] {
        body["revision"] = seen.into();
        assert!(api.refused(call, body, 409).await["detail"].as_str().unwrap().ends_with("changed the body"));
    }
    assert!(
        rig.refuse(&format!("campaign schedule 1 --now --revision {seen}"))
            .await
            .contains("changed the body")
    );
    assert_eq!(rig.json("campaign show 1").await, edited);

    let body = json!({"at": "2099-06-01 10:00", "expires": "", "revision": edited["revision"]});
    assert_eq!(api.send("POST /campaigns/1/schedule", body).await["expires_at"], json!(null));
}

async fn a_text_is_asked_about_unless_it_is_plain_what_is_meant(db: Db) {
    let rig = Rig::new(db, 2, FCM).await;
    let [one, two] = [0, 1].map(Population::number);
    rig.write("l.csv", format!("msisdn,name,lang\n{one},Ali,English\n{two},Sara,SINDHI\n"));
    let create = "campaign create --file l.csv --title T --language-column lang --body";
    assert!(
        rig.refuse(&format!("{create} B --translation Urdu T B")).await.contains("no row has that language")
    );
    assert!(
        rig.refuse(&format!("{create} '{{Name}}' --translation ur T B"))
            .await
            .contains("did you mean the column")
    );
    rig.run(&format!(
        r#"{create} '{{{{ "{{" }}}}name}} {{other}}' --translation Sindhi T B --translation ur-PK T B"#
    ))
    .await;
    assert!(rig.run("campaign preview 1").await.contains("{name} {other}"));
}
