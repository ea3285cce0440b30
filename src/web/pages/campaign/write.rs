//! The form for what a campaign says, new or edited, and the preview beside it.

use askama::Template;
use axum::extract::Path;

use super::{path, phone::Phone, typed};
use crate::{
    Fanfare, Refusal,
    audience::list,
    campaign::{self, CampaignReport, NewCampaign},
    config::DEFAULT_TYPE,
    model::{Campaign, CampaignId, Content, List, ListId, State},
    web::{
        Caller,
        pages::{
            answer::{Answer, go_to, render},
            filters,
            form::Form,
            frame::Frame,
        },
    },
};

const BLANK_TRANSLATIONS: usize = 8;

#[derive(Template)]
#[template(path = "campaign/new.html")]
struct New {
    frame: Frame,
}

pub async fn new(frame: Frame) -> Answer {
    render(&New { frame })
}

#[derive(Template)]
#[template(path = "campaign/write.html")]
struct Write<'a> {
    frame: Frame,
    form: &'a Form,
    list: List,
    editing: Option<Campaign>,
    preview: Preview,
}

pub async fn compose(frame: Frame, Path(list): Path<ListId>, query: Form) -> Answer {
    page(frame, query.with("type", DEFAULT_TYPE), list, None).await
}

pub async fn create(frame: Frame, Path(list): Path<ListId>, form: Form) -> Answer {
    let created = async {
        let content = typed::content(&form, &Content::default())?;
        let new = NewCampaign {
            app: form.owned("app"),
            r#type: form.owned("type"),
            content,
            ..NewCampaign::default()
        };
        new.create(&frame, list, form.key()).await
    };
    match created.await {
        Ok(report) => go_to(&path(report.campaign.id)),
        Err(error) => page(frame, form.refused(error)?, list, None).await,
    }
}

pub async fn revise(frame: Frame, Path(id): Path<CampaignId>) -> Answer {
    let CampaignReport { campaign, .. } = campaign::show(&frame, id).await?;
    page(frame, typed::filled_in(&campaign), campaign.list_id, Some(campaign)).await
}

pub async fn edit(frame: Frame, Path(id): Path<CampaignId>, form: Form) -> Answer {
    let CampaignReport { campaign, .. } = campaign::show(&frame, id).await?;
    match save(&frame, &campaign, &form).await {
        Ok(()) => go_to(&path(id)),
        Err(error) => page(frame, form.refused(error)?, campaign.list_id, Some(campaign)).await,
    }
}

async fn save(fanfare: &Fanfare, old: &Campaign, form: &Form) -> anyhow::Result<()> {
    let new = typed::content(form, &old.content)?;
    campaign::edit(fanfare, old.id, |content| *content = new).await?;
    if let Some(name) = form.given("type").filter(|name| *name != old.r#type) {
        campaign::set_type(fanfare, old.id, name).await?;
    }
    Ok(())
}

async fn page(frame: Frame, form: Form, list: ListId, editing: Option<Campaign>) -> Answer {
    let form = form.with_key();
    let list = list::find(&frame, list).await?;
    let preview = Preview::of(&frame, list.id, &form).await?;
    form.on(&Write { frame, form: &form, list, editing, preview })
}

impl Write<'_> {
    /// The translations so far, and blank ones that the style sheet reveals one by one.
    fn translation_fields(&self) -> Vec<[String; 3]> {
        let used = typed::used_slots(self.form).last().map_or(0, |slot| slot + 1);
        (0..used + BLANK_TRANSLATIONS).map(typed::translation_fields).collect()
    }

    fn has_translations(&self) -> bool {
        self.form.given("language_column").is_some() || typed::used_slots(self.form).next().is_some()
    }

    fn columns(&self) -> Vec<&str> {
        self.list.summary.columns.iter().map(|column| column.name.as_str()).collect()
    }

    fn may_change_type(&self) -> bool {
        self.editing
            .as_ref()
            .is_none_or(|campaign| matches!(campaign.status.state, State::Draft | State::Scheduled))
    }
}

#[derive(Template)]
#[template(path = "campaign/preview.html")]
struct Preview {
    phone: Phone,
    /// The bytes that are left, or why the message cannot be sent.
    room: Result<usize, Refusal>,
}

pub async fn preview(caller: Caller, Path(list): Path<ListId>, form: Form) -> Answer {
    render(&Preview::of(&caller.fanfare, list, &form).await?)
}

impl Preview {
    async fn of(fanfare: &Fanfare, list: ListId, form: &Form) -> anyhow::Result<Self> {
        let (name, app) = fanfare.config.app(form.given("app"))?;
        let attempt = async {
            let content = typed::content(form, &Content::default())?;
            content.check_limits()?;
            let phone = Phone::for_list(fanfare, name, list, &content).await?;
            // A part that has not been written yet is no mistake while somebody is still typing.
            let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
            let so_far = Content { title: or_dash(content.title), body: or_dash(content.body), ..content };
            let room = so_far.check(app, fanfare.config.kind(form.text("type"))?, fanfare.store.now());
            anyhow::Ok(Self { phone, room })
        };
        attempt.await.or_else(|error| {
            Ok(Self { phone: Phone::as_written(name, &typed::wording(form)), room: Err(error.downcast()?) })
        })
    }
}
