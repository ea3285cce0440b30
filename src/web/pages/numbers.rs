//! One number's devices and history, for customer care.

use askama::Template;

use super::{
    answer::{Answer, go_to_with},
    filters,
    flash::Flash,
    form::Form,
    frame::Frame,
};
use crate::{
    rules::opt_out,
    upkeep::number::{self, Number, Standing},
};

#[derive(Template)]
#[template(path = "number.html")]
struct LookUp<'a> {
    frame: Frame,
    form: &'a Form,
    number: Option<Number>,
}

pub async fn form(frame: Frame) -> Answer {
    match frame.flash.clone() {
        Some(Flash::Number(number)) => look_up(frame, Form::default().with("number", number)).await,
        _ => page(frame, Form::default(), None),
    }
}

pub async fn look_up(frame: Frame, form: Form) -> Answer {
    match frame.config.number("number", form.text("number")) {
        Ok(msisdn) => {
            let number = number::look_up(&frame, msisdn).await?;
            page(frame, form, Some(number))
        }
        Err(refusal) => page(frame, form.refused(refusal)?, None),
    }
}

pub async fn set_opt_out(frame: Frame, form: Form) -> Answer {
    let msisdn = frame.config.number("number", form.text("number"))?;
    if form.is_ticked("opted_out") {
        opt_out::add(&frame, msisdn).await?;
    } else {
        opt_out::remove(&frame, msisdn).await?;
    }
    go_to_with("/numbers", Flash::Number(msisdn.to_string()))
}

fn page(frame: Frame, form: Form, number: Option<Number>) -> Answer {
    form.on(&LookUp { frame, form: &form, number })
}
