//! The form for what a campaign says, new or edited.

use askama::Template;
use axum::extract::Path;

use super::{path, preview::Preview, seen, typed};
use crate::{
    Fanfare,
    audience::list,
    campaign::{self, CampaignReport, NewCampaign, PastChange},
    config::DEFAULT_TYPE,
    model::{Campaign, CampaignId, Content, List, ListId, State},
    web::{
        Caller,
        pages::{
            answer::{Answer, go_to, go_to_with, render},
            filters,
            flash::Flash,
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
    /// What a refused Save had not seen.
    missed: Vec<PastChange>,
    preview: Preview,
}

pub async fn compose(frame: Frame, Path(list): Path<ListId>, query: Form) -> Answer {
    page(frame, query.with("type", DEFAULT_TYPE), list, None, Vec::new()).await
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
        Err(error) => page(frame, typed::refused(form, error)?, list, None, Vec::new()).await,
    }
}

pub async fn revise(frame: Frame, Path(id): Path<CampaignId>) -> Answer {
    let CampaignReport { campaign, .. } = campaign::show(&frame, id).await?;
    if campaign.status.state.has_ended() {
        let notice = "This campaign has ended, so it cannot be edited. Clone it to send another text.";
        return go_to_with(&path(id), Flash::Notice(notice.into()));
    }
    let form = typed::editing(&campaign, &campaign.r#type, &campaign.content);
    page(frame, form, campaign.list_id, Some(campaign), Vec::new()).await
}

pub async fn edit(frame: Frame, Path(id): Path<CampaignId>, mut form: Form) -> Answer {
    let Err(error) = save(&frame, id, &form).await else { return go_to(&path(id)) };
    let CampaignReport { campaign, .. } = campaign::show(&frame, id).await?;
    let seen = seen(id, &form)?;
    let missed = seen.changes_since(&frame).await?;
    if seen.revision != Some(campaign.status.revision) {
        form = caught_up(&frame, &campaign, form).await?;
    }
    page(frame, typed::refused(form, error)?, campaign.list_id, Some(campaign), missed).await
}

async fn save(fanfare: &Fanfare, id: CampaignId, form: &Form) -> anyhow::Result<CampaignReport> {
    let old = campaign::show(fanfare, id).await?.campaign;
    let new = typed::content(form, &old.content)?;
    let r#type = form.given("type").filter(|name| *name != old.r#type);
    campaign::edit(fanfare, seen(id, form)?, r#type, |content| *content = new).await
}

/// The form with the user's own changes and everybody else's, so that a second Save loses neither.
async fn caught_up(fanfare: &Fanfare, campaign: &Campaign, form: Form) -> anyhow::Result<Form> {
    let version = form.parsed("opened_version", "a version")?.unwrap_or(campaign.status.version);
    let opened = fanfare.store.content(campaign.id, version).await?.unwrap_or_default();
    // What cannot be read stays as it was typed, and is caught up once it has been mended.
    let Ok((content, clashes)) = typed::rebased(&form, &opened, &campaign.content) else { return Ok(form) };
    let keeps_own_type = !form.is("type", form.text("opened_type")) && may_change_type(campaign);
    let r#type = if keeps_own_type { form.text("type") } else { &campaign.r#type };
    Ok(typed::editing(campaign, r#type, &content).with("clashes", clashes.join(" and the ")))
}

fn may_change_type(campaign: &Campaign) -> bool {
    matches!(campaign.status.state, State::Draft | State::Scheduled)
}

async fn page(
    frame: Frame,
    form: Form,
    list: ListId,
    editing: Option<Campaign>,
    missed: Vec<PastChange>,
) -> Answer {
    let form = form.with_key();
    let list = list::find(&frame, list).await?;
    let preview = Preview::of(&frame, &list, &form).await?;
    form.on(&Write { frame, form: &form, list, editing, missed, preview })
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

    fn has_ended(&self) -> bool {
        self.editing.as_ref().is_some_and(|campaign| campaign.status.state.has_ended())
    }

    /// What to do after a Save that had missed something.
    fn advice(&self) -> String {
        match self.form.given("clashes") {
            _ if self.has_ended() => {
                "It has ended, so it cannot be edited. Copy what you typed, and put it into a clone.".into()
            }
            Some(fields) => format!(
                "You both changed the {fields}. The form has your version, so saving it replaces theirs."
            ),
            None if self.editing.as_ref().is_some_and(|it| !self.form.is("revision", it.status.revision)) => {
                "The form does not have those changes yet. Mend what the preview says, and save again.".into()
            }
            None => "The form now has those changes and yours. Check it, and save again.".into(),
        }
    }

    fn columns(&self) -> Vec<&str> {
        self.list.summary.columns.iter().map(|column| column.name.as_str()).collect()
    }

    fn may_change_type(&self) -> bool {
        self.editing.as_ref().is_none_or(may_change_type)
    }
}

pub async fn preview(caller: Caller, Path(list): Path<ListId>, form: Form) -> Answer {
    render(&Preview::of(&caller.fanfare, &list::find(&caller.fanfare, list).await?, &form).await?)
}
