//! Text from a list's columns, and languages.

use fanfare::{
    Msisdn, Provider, Refusal,
    campaign::{self, CompiledContent, NewCampaign},
    message::NewMessage,
    model::{CampaignId, Content, Counts, State, Translation},
    upkeep::number,
};
use fanfare_sandbox::Population;
use serde_json::json;

use crate::harness::{
    Db, on_both,
    rig::{Rig, all_accepted},
};

on_both!(
    each_gets_their_own_text_exactly_as_written,
    huawei_batches_those_whose_text_is_the_same,
    content_past_a_limit_is_refused_by_its_field,
    a_campaign_stored_before_the_limits_is_still_sent,
    only_the_columns_that_the_text_uses_are_loaded
);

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

async fn content_past_a_limit_is_refused_by_its_field(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    let field_of = |refusal: Option<Refusal>| match refusal {
        Some(Refusal::Invalid { field, message, .. }) if message.contains("the limit is") => field,
        other => panic!("{other:?}"),
    };
    let many = |count: usize, value: serde_json::Value| {
        serde_json::Value::from_iter((0..count).map(|key| (key.to_string(), value.clone())))
    };
    let translations = |count, bytes| many(count, json!({"title": "T", "body": "b".repeat(bytes)}));
    let long = "x".repeat(16_385);
    for (field, value) in [
        ("title", json!(long)),
        ("body", json!(format!("{{{{\"{}", "}}".repeat(1_000_000)))),
        ("link", json!(long)),
        ("data", many(2, json!(long))),
        ("data", many(1001, json!(""))),
        ("image", json!(long)),
        ("language_column", json!(long)),
        ("translations", translations(501, 1)),
        ("translations", translations(1, 16_385)),
        ("translations", translations(400, 3000)),
    ] {
        let mut request = json!({"title": "Hello", "body": "World"});
        request[field] = value;
        let new: NewCampaign = serde_json::from_value(request.clone()).unwrap();
        assert_eq!(field_of(new.check(&rig.fanfare).err()), field);

        if ["title", "body", "link", "data"].contains(&field) {
            request["id"] = json!("code-1");
            request["to"] = json!(Population::number(0));
            let new: NewMessage = serde_json::from_value(request).unwrap();
            assert_eq!(field_of(new.check(&rig.fanfare).err()), field);
        }
    }
    let most = json!({"title": "T", "body": "B", "language_column": "lang", "translations": translations(500, 2000)});
    assert!(serde_json::from_value::<NewCampaign>(most).unwrap().check(&rig.fanfare).is_ok());
}

async fn a_campaign_stored_before_the_limits_is_still_sent(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm")]).await;
    rig.list("lang", |index| ["7", "en"][index].into());
    rig.run("campaign create --file list.csv --now --title Hello --body World").await;
    let id = CampaignId(1);
    let translation = Translation { title: "Translated".into(), body: "World".into() };
    let content = Content {
        title: format!("Hello {{{{ lang{} }}}}", " ".repeat(20_000)),
        body: "World".into(),
        data: [("lang".into(), "is {{ lang }}".into())].into(),
        language_column: Some("lang".into()),
        translations: (0..600).map(|language| (language.to_string(), translation.clone())).collect(),
        ..Content::default()
    };
    let mut tx = rig.fanfare.store.begin().await.unwrap();
    let mut stored = tx.lock_campaign(id).await.unwrap().unwrap();
    stored.status.version = 2;
    tx.add_content(id, 2, &content, true).await.unwrap();
    tx.save_status(id, &stored.status).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(campaign::preview(&rig.fanfare, stored.list_id, &content).await.unwrap().len(), 2);

    let _daemon = rig.start();
    assert_eq!(rig.finished(id).await, all_accepted(2));
    let describe = |entry: fanfare_sandbox::Entry| {
        let message = &entry.body["message"];
        format!("{} {}", message["notification"]["title"], message["data"]["lang"])
    };
    let mut sent: Vec<_> = rig.sandbox.tally().log.into_iter().map(describe).collect();
    sent.sort();
    assert_eq!(sent, [r#""Hello en" "is en""#, r#""Translated" "is 7""#]);
}

async fn only_the_columns_that_the_text_uses_are_loaded(db: Db) {
    let rig = Rig::new(db, 4, &[(1, "fcm")]).await;
    let notes = "n".repeat(30_000);
    rig.list("notes,name,lang,city,code,history", |index| match index {
        0 => format!("{notes},\"A \"\"Q\"\"\nB\",en,,007,{notes}"),
        1 => format!("{notes},,ur,لاہور,[1],{notes}"),
        2 => "short,Cy,en,,null".into(),
        _ => notes.clone(),
    });
    let create = "campaign create --file list.csv --now --title '{{ name }}' --body World --data 'c={{ code }}' \
                  --language-column lang --translation ur '{{ city }}' '{{ msisdn }}'";
    assert!(rig.json(create).await["unfit"].to_string().contains("has no name"));

    let store = &rig.fanfare.store;
    let campaign = rig.campaign(CampaignId(1)).await;
    let list = store.list(campaign.list_id).await.unwrap().unwrap();
    let columns = CompiledContent::compile(&campaign.content, Some(&list.summary.columns)).unwrap().columns();
    let rows = store.rows_after(list.id, Msisdn::BEFORE_ALL, 9, &columns).await.unwrap();
    let cells = store.cells(list.id, &[0, 1, 2, 3].map(Population::number), &columns).await.unwrap();
    assert_eq!((rows.len(), cells.len()), (4, 4));
    assert!(rows.iter().flat_map(|(_, cells)| cells).chain(cells.values()).all(|cells| cells.len() < 100));

    let _daemon = rig.start();
    assert_eq!(rig.finished(campaign.id).await, Counts { failed: 1, ..all_accepted(3) });
    let describe = |entry: fanfare_sandbox::Entry| {
        let message = &entry.body["message"];
        [&message["notification"]["title"], &message["data"]["c"]]
            .map(|text| text.as_str().unwrap().to_owned())
    };
    let mut sent: Vec<_> = rig.sandbox.tally().log.into_iter().map(describe).collect();
    sent.sort();
    assert_eq!(sent, [["A \"Q\"\nB", "007"], ["Cy", "null"], ["لاہور", "[1]"]]);
}
