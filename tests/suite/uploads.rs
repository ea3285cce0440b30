//! The operations behind the pages and the API: uploads, repeated creation, copies and the look-up.

use bytes::Bytes;
use fanfare::{
    audience::{
        preview::Purpose,
        upload::{self, ImportList},
    },
    campaign::{self, NewCampaign},
    model::{Content, DeliveryState, Remedy},
    upkeep::number,
};
use fanfare_reader::Options;
use fanfare_sandbox::Population;
use futures::stream;

use crate::harness::{
    Db, in_time, on_both,
    rig::{Rig, all_accepted},
};

on_both!(an_ambiguous_upload_is_settled_without_uploading_again, an_upload_that_breaks_off_leaves_nothing);

async fn an_ambiguous_upload_is_settled_without_uploading_again(db: Db) {
    let rig = Rig::new(db, 3, &[(1, "fcm")]).await;
    let fanfare = &rig.fanfare;
    let _daemon = rig.start();
    let rows =
        (0..30_000).map(|row| format!("{},{}\n", Population::number(row + 9), Population::number(row % 3)));
    let body = stream::iter(
        ["sender,receiver\n".into()].into_iter().chain(rows).map(|row: String| Ok(Bytes::from(row))),
    );
    let id = upload::store(fanfare, "calls.csv", body).await.unwrap().id;
    let preview = upload::preview(fanfare, id, Purpose::List, Default::default()).await.unwrap().start;
    assert!(preview.unreadable.is_some() && preview.header == ["sender", "receiver"]);

    let import = async |column: Option<&str>| {
        let options = Options { column: column.map(Into::into), ..Options::default() };
        let job = upload::import_list(fanfare, id, None, options).await.unwrap();
        in_time("the import", fanfare.jobs().handle::<ImportList>(job.id).result()).await
    };
    assert!(
        import(None)
            .await
            .unwrap_err()
            .to_string()
            .contains("several columns hold phone numbers; choose one of")
    );
    let list = import(Some("receiver")).await.unwrap();
    assert_eq!((list.summary.rows, list.summary.total), (30_000, 3));
    assert_eq!(rig.raw().await.number("SELECT COUNT(*) FROM upload_parts").await, 0);

    let mut new = NewCampaign {
        content: Content { title: "Hello".into(), body: "World".into(), ..Content::default() },
        ..NewCampaign::default()
    };
    new.timing.now = true;
    let click = || new.clone().create(fanfare, list.id, Some("form-1"));
    let (first, second) = tokio::try_join!(click(), click()).unwrap();
    assert_eq!(first.campaign.id, second.campaign.id);
    assert!(
        NewCampaign { r#type: Some("urgent".into()), ..new }
            .create(fanfare, list.id, Some("form-1"))
            .await
            .is_err()
    );
    assert_eq!(rig.finished(first.campaign.id).await, all_accepted(3));

    let copy = campaign::copy(fanfare, first.campaign.id, None).await.unwrap().campaign;
    assert_eq!((copy.list_id, copy.counts.waiting), (list.id, 3));
    let number = number::look_up(fanfare, Population::number(1)).await.unwrap();
    let [sent] = &number.campaigns[..] else { panic!("{:?}", number.campaigns) };
    assert_eq!(
        (sent.state, &sent.deliveries[0].content),
        (number::Standing::Own(DeliveryState::Accepted), &Some(copy.content))
    );
    assert!(campaign::health::providers(fanfare, Remedy::plainly).await.unwrap()[0].last_worked_at.is_some());
}

async fn an_upload_that_breaks_off_leaves_nothing(db: Db) {
    let site = crate::harness::Site::new(db);
    let body = stream::iter([Ok(Bytes::from(vec![b'1'; 600_000])), Err(anyhow::anyhow!("cut"))]);
    assert!(upload::store(&site.open().await, "half.csv", body).await.is_err());
    assert_eq!(site.raw().await.number("SELECT COUNT(*) FROM uploads").await, 0);
}
