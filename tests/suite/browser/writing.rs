//! The form for a message says what is wrong, where it is wrong.

use fanfare_sandbox::Population;

use super::{Office, URDU};
use crate::harness::{Db, rig::Rig};

impl Office {
    async fn is_refused_at(&self, field: &str, text: &str) {
        self.click("Save as a draft").await;
        self.sees("#mistake", text).await;
        assert_eq!(self.read("document.querySelector('[aria-invalid]').id").await, field);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn mistakes_are_shown_at_their_fields_and_languages_with_their_rows() {
    let office = Office::start(Rig::new(Db::Sqlite, 20, &[(1, "fcm")]).await).await;
    office.sign_in("amina").await;
    office.open("/campaigns/new").await;
    let row =
        |index| format!("{},N{index},{}\n", Population::number(index), if index < 17 { "en" } else { "ur" });
    let list = format!("msisdn,name,lang\n{}", String::from_iter((0..20).map(row)));
    office.upload(&office.rig.write("people.csv", list)).await;
    office.click("Import").await;
    office.sees("#preview", "bytes left").await;
    assert_eq!(office.read("document.querySelectorAll('.mistake').length").await, 0);

    office.fill("title", "Hello {name}").await;
    office.fill("body", "5 GB").await;
    office.is_refused_at("title", "For its value write {{ name }}").await;
    office.fill("title", "Hello {{ name }}").await;
    office.fill("link", "not a link").await;
    office.is_refused_at("link", "not a URL").await;
    office.fill("link", "wallet://offers").await;
    office.until("!document.getElementById('mistake')").await;

    office.click("Other languages").await;
    office.pick("language_column", "lang").await;
    office.sees("#languages", "en 17 ur 3").await;
    office.fill("language-0", "Urdu").await;
    office.fill("body-0", URDU).await;
    office.is_refused_at("title-0", "the title is empty").await;
    office.fill("title-0", "سلام {{ name }}").await;
    office.is_refused_at("language-0", r#"write it as the column "lang" does: "en", "ur""#).await;
    office.inspect("write-language").await;
    office.fill("language-0", "ur").await;
    office.sees("#preview", "سلام N17").await;
    office.click("Save as a draft").await;
    office.sees("#headcount", "ur 3").await;
    office.read("history.back()").await;
    office.sees("h1", "New campaign").await;
}
