//! Text from a list's columns, and languages.

use fanfare::{
    Provider,
    model::{CampaignId, Counts, State},
    upkeep::number,
};
use fanfare_sandbox::Population;

use crate::harness::{
    Db, on_both,
    rig::{Rig, all_accepted},
};

on_both!(each_gets_their_own_text_exactly_as_written, huawei_batches_those_whose_text_is_the_same);

impl Rig {
    fn list(&self, header: &str, cells: impl Fn(usize) -> String) {
        let rows = (0..self.population.size)
            .map(|index| format!("{},{}\n", Population::number(index), cells(index)));
        self.write("list.csv", format!("msisdn,{header}\n{}", String::from_iter(rows)));
    }
}

async fn each_gets_their_own_text_exactly_as_written(db: Db) {
    let rig = Rig::new(db, 4, &[(1, "fcm+huawei")]).await;
    let names = [r#""{{ city }} ""Q"" \""#.to_owned(), "عائشہ".into(), String::new(), "x".repeat(5000)];
    rig.list("First Name,city", |index| format!("{},", names[index]));
    let create = |title: &str| {
        format!(
            "campaign create --file list.csv --now --title '{title}' --body 'In {{{{ city | default(\"town\") }}}}' --data 'who={{{{first_name}}}}'"
        )
    };
    assert!(rig.refuse(&create("{{ age }}")).await.contains("no column \"age\"; it has First Name, city"));

    let created = rig.json(&create("Hello {{ first name }}")).await;
    let id = CampaignId(created["id"].as_i64().unwrap());
    let unfit = created["unfit"].to_string();
    assert!(unfit.contains("has no first name") && unfit.contains("too big"), "{unfit}");
    assert_eq!(rig.json(&format!("campaign preview {id}")).await[1]["content"]["title"], "Hello عائشہ");

    let _daemon = rig.start();
    assert_eq!(rig.finished(id).await, Counts { failed: 2, ..all_accepted(2) });
    let name = r#"{{ city }} "Q" \"#;
    let first = |provider| {
        rig.sandbox
            .tally()
            .log
            .into_iter()
            .find(|entry| entry.provider == provider && entry.tokens[0].starts_with("ok-0-"))
            .unwrap()
            .body["message"]
            .take()
    };
    let fcm = first(Provider::Fcm);
    assert_eq!(fcm["notification"], serde_json::json!({"title": format!("Hello {name}"), "body": "In town"}));
    let data: serde_json::Value = first(Provider::Huawei)["data"].as_str().unwrap().parse().unwrap();
    assert!(fcm["data"]["who"] == name && data["who"] == name);

    let looked_up = number::look_up(&rig.fanfare, Population::number(1)).await.unwrap();
    assert_eq!(looked_up.campaigns[0].deliveries[0].content.as_ref().unwrap().title, "Hello عائشہ");

    rig.write("list.csv", b"msisdn,first name,city\n+923001234567,Ren\xe9,\n");
    assert!(rig.refuse(&create("Hello {{ first name }}")).await.contains("--encoding"));
}

async fn huawei_batches_those_whose_text_is_the_same(db: Db) {
    let rig = Rig::new(db, 900, &[(1, "huawei")]).await;
    rig.list("lang", |index| ["en", "UR", "ur-PK"][index % 3].into());
    rig.run("campaign create --file list.csv --now --title Hello --body World --language-column lang --translation ur سلام دنیا").await;
    let _daemon = rig.start();
    assert_eq!(rig.reaches(CampaignId(1), State::Done).await.counts, all_accepted(900));
    let describe =
        |entry: fanfare_sandbox::Entry| (entry.tokens.len(), entry.body.to_string().contains("سلام"));
    let mut requests: Vec<_> = rig.sandbox.tally().log.into_iter().map(describe).collect();
    requests.sort();
    assert_eq!(requests, [(300, false), (600, true)]);
}
