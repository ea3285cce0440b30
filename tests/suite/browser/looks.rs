//! What a page looks like: its width, its contrast and the direction of its text.

use fanfare::{
    access,
    model::{Role, Scope},
};
use fanfare_sandbox::Population;
use serde_json::json;

use super::Office;
use crate::harness::{Db, rig::Rig, web::PASSWORD};

/// The badges whose contrast is under 4.5 to 1, on each background that one can have.
const FAINT_BADGES: &str = "(() => {
    const pen = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
    const luminance = (...layers) => {
        for (pen.fillStyle of layers) pen.fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
            .map((it) => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
    };
    const tones = ['draft', 'accepted', 'failed', 'paused', 'scheduled', 'suppressed', 'no_device'];
    return ['body', '.card', '.notice'].flatMap((ground) => tones.flatMap((tone) => {
        const parent = document.querySelector(ground);
        const badge = parent.appendChild(document.createElement('span'));
        badge.className = `badge ${tone}`;
        const {color, backgroundColor} = getComputedStyle(badge);
        const both = [luminance(color), luminance(getComputedStyle(parent).backgroundColor, backgroundColor)];
        const contrast = (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
        return contrast < 4.5 ? [`${tone} on ${ground}: ${contrast}`] : [];
    }));
})()";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn badges_can_be_read_and_long_names_fit_a_phone() {
    let office = Office::start(Rig::new(Db::Sqlite, 2, &[(1, "fcm")]).await).await;
    let rig = &office.rig;
    let long = "w".repeat(64);
    access::add_user(&rig.fanfare, &long, Some(Role::Admin), PASSWORD).await.unwrap();
    access::add_key(&rig.fanfare.acting_as(&long), &long, Scope::View).await.unwrap();
    std::fs::copy(rig.path("numbers.csv"), rig.path(&format!("{long}.csv"))).unwrap();
    rig.run(&format!("campaign create --file {long}.csv --title {long} --body {long} --at 2099-01-01T18:00"))
        .await;
    office.sign_in(&long).await;

    for scheme in ["light", "dark"] {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        office.devtools("Emulation.setEmulatedMedia", json!({"features": features})).await;
        assert_eq!(office.read(FAINT_BADGES).await, json!([]), "{scheme}");
    }

    office.open("/campaigns/1").await;
    office.click("Clone").await;
    office.confirm("Cancel the campaign").await;
    office.sees("#reason", &long).await;
    office.inspect("long-campaign").await;
    for page in ["", "campaigns", "users", "keys", "audit", "account", "jobs"] {
        office.open(&format!("/{page}")).await;
        office.inspect(&format!("long-{page}")).await;
    }
    let number = Population::number(0).to_string();
    rig.run(&format!("send --id {long} --to {number} --title Code --body 4711")).await;
    office.look_up(&number).await;
    office.inspect("long-number").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn placeholders_keep_their_order_in_right_to_left_text() {
    let office = Office::start(Rig::new(Db::Sqlite, 2, &[(1, "fcm")]).await).await;
    let id = office.rig.create("").await;
    office.sign_in("amina").await;
    office.open(&format!("/campaigns/{id}/edit")).await;

    let place = r#"{{ msisdn | default("دوست") }}"#;
    let text = format!("{place} آج رات تک مفت");
    office.fill("body", &text).await;
    office.sees("#preview .notification:last-child p:dir(rtl) bdi[dir=ltr]", place).await;
    office.until("document.getElementById('body').matches(':dir(rtl)')").await;
    let shown = office.read("document.getElementById('body').value").await;
    assert_eq!(shown, text.replace(place, &format!("\u{2066}{place}\u{2069}")));
    office.inspect("right-to-left").await;

    // Backspace gets past the marks, and none of them is saved.
    office.fill("title", &format!("سلام {{{{ msisdn }}}}{}", "\u{e003}".repeat(13))).await;
    office.click("Save").await;
    office.sees("#facts", "Version 2").await;
    let content = office.rig.campaign(id).await.content;
    assert_eq!((content.title.as_str(), content.body), ("سلام", text));
}
