//! A sign-in that ends while its page is open.

use reqwest::Method;

use super::Office;
use crate::harness::{Db, Site, browser::ENTER, rig::Rig, web::PASSWORD};

impl Office {
    async fn end_the_sign_in(&self) {
        self.rig.run("user sign-out amina").await;
    }

    async fn sign_in_again(&self, name: &str) {
        self.sees("h1", "Sign in").await;
        self.fill("name", name).await;
        self.fill("password", &format!("{PASSWORD}{ENTER}")).await;
    }

    async fn has_typed(&self, id: &str, text: &str) {
        self.until(&format!("document.getElementById({id:?})?.value === {text:?}")).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_ended_sign_in_loses_neither_the_text_nor_the_page() {
    let office = Office::start(Rig::new(Db::Sqlite, 2, &[(1, "fcm")]).await).await;
    let id = office.rig.create("").await;
    office.sign_in("amina").await;
    office.open(&format!("/campaigns/{id}/edit")).await;

    office.end_the_sign_in().await;
    office.fill("body", "Half price").await;
    office.sees("#signed-out:not([hidden])", "Your sign-in has ended").await;
    office.inspect("signed-out").await;
    office.click("Sign in again").await;
    office.sign_in_again("amina").await;
    office.has_typed("body", "Half price").await;
    office.sees("#preview", "Half price").await;

    office.fill("title", "Tonight").await;
    office.sees("#preview", "Tonight").await;
    office.end_the_sign_in().await;
    office.click("Save").await;
    office.sees("#flash", "nothing was changed").await;
    office.inspect("sign-in-again").await;
    office.sign_in_again("amina").await;
    office.has_typed("title", "Tonight").await;
    assert_eq!(office.rig.campaign(id).await.content.title, "Hello");

    // Somebody else at the same browser is not given the text.
    office.end_the_sign_in().await;
    office.click("Save").await;
    office.sign_in_again("bilal").await;
    office.has_typed("title", "Hello").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_upload_or_a_live_page_returns_after_signing_in() {
    let office = Office::start(Rig::new(Db::Sqlite, 2, &[(1, "fcm")]).await).await;
    let id = office.rig.create("").await;
    office.sign_in("amina").await;

    office.open("/campaigns/new").await;
    office.end_the_sign_in().await;
    office.upload(&office.rig.path("numbers.csv")).await;
    office.sees(".drop output", "Sign in again").await;
    office.click("Sign in again").await;
    office.sign_in_again("amina").await;
    office.sees("h1", "New campaign").await;

    // A refusal leaves the browser at the address of the form, which is no page.
    office.open(&format!("/campaigns/{id}")).await;
    office.fill("to", &format!("12{ENTER}")).await;
    office.sees("#mistake", "12").await;
    office.end_the_sign_in().await;
    office.sign_in_again("amina").await;
    office.sees("#heading", "Hello").await;
}

#[tokio::test]
async fn signing_in_leads_to_no_other_site() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    fanfare::access::add_user(&server.fanfare, "amna", None, PASSWORD).await.unwrap();
    let elsewhere = ["//other.example", "/\\other.example", "/\t/other.example", "https://other.example"];
    let cases = elsewhere.map(|next| (next, "/")).into_iter().chain([("/jobs?before=9", "/jobs?before=9")]);
    for (next, expected) in cases {
        let form = [("name", "amna"), ("password", PASSWORD), ("next", next)];
        let response = server.stranger().request(Method::POST, "/sign-in").form(&form).send().await.unwrap();
        assert_eq!(response.headers()["location"], expected, "{next}");
    }
}
