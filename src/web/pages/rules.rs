//! The numbers that rules single out: those that have opted out, and the test phones.

use askama::Template;

use super::{
    answer::{Answer, go_to, render},
    filters,
    form::Form,
    frame::Frame,
};
use crate::{
    Msisdn,
    rules::{opt_out, test_phone},
};

#[derive(Template)]
#[template(path = "opt_outs.html")]
struct OptOuts {
    frame: Frame,
    count: u64,
}

pub async fn opt_outs(frame: Frame) -> Answer {
    render(&OptOuts { count: opt_out::count(&frame).await?.count, frame })
}

#[derive(Template)]
#[template(path = "admin/test_phones.html")]
struct TestPhones<'a> {
    frame: Frame,
    form: &'a Form,
    phones: Vec<Msisdn>,
}

pub async fn test_phones(frame: Frame, form: Form) -> Answer {
    form.on(&TestPhones { phones: test_phone::list(&frame).await?, frame, form: &form })
}

pub async fn set_test_phone(frame: Frame, form: Form) -> Answer {
    match frame.config.number("number", form.text("number")) {
        Ok(msisdn) => test_phone::set(&frame, msisdn, !form.is_ticked("remove")).await?,
        Err(refusal) => return test_phones(frame, form.refused(refusal)?).await,
    };
    go_to("/test-phones")
}
