//! A file that has been uploaded: how it would be read, and the choices that settle a doubt.

use askama::Template;
use axum::extract::Path;
use fanfare_reader::{Options, Preview, Unreadable};
use serde::Deserialize;
use strum::VariantArray;

use super::{
    answer::{Answer, go_to},
    filters,
    form::Form,
    frame::Frame,
    jobs,
};
use crate::{
    Fanfare, Provider,
    audience::{
        device::{Columns, ImportOptions},
        upload,
    },
    jobs::Record,
    model::{Upload, UploadId},
    web::Caller,
};

/// What a file is to be imported as.
#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Purpose {
    List,
    Devices,
    OptOuts,
}

#[derive(Template)]
#[template(path = "upload/read.html")]
struct Read {
    frame: Frame,
    form: Form,
    purpose: Purpose,
    upload: Upload,
    preview: Preview,
}

pub async fn read(frame: Frame, Path((id, purpose)): Path<(UploadId, Purpose)>, form: Form) -> Answer {
    let upload = upload::find(&frame, id).await?;
    let preview = upload::preview(&frame, id, &options(&form)).await?;
    let page = Read { frame, form, purpose, upload, preview };
    page.form.on(&page)
}

pub async fn import(frame: Frame, Path((id, purpose)): Path<(UploadId, Purpose)>, form: Form) -> Answer {
    match start(&frame, id, purpose, &form).await {
        Ok(job) => go_to(&jobs::following(job.id)),
        Err(error) => read(frame, Path((id, purpose)), form.refused(error)?).await,
    }
}

pub async fn abandon(caller: Caller, Path(id): Path<UploadId>) -> Answer {
    upload::abandon(&caller.fanfare, id).await?;
    go_to("/")
}

async fn start(fanfare: &Fanfare, id: UploadId, purpose: Purpose, form: &Form) -> anyhow::Result<Record> {
    match purpose {
        Purpose::List => upload::import_list(fanfare, id, form.given("app"), options(form)).await,
        Purpose::OptOuts => upload::import_opt_outs(fanfare, id, options(form)).await,
        Purpose::Devices => {
            let token = form.owned("token_column");
            let provider = form.owned("provider_column");
            let options = ImportOptions {
                file: options(form),
                columns: Columns { token, provider, ..Columns::default() },
                provider: form.parsed("provider", "a provider")?,
                date_order: form.parsed("date_order", "an order of dates")?,
                full: form.is_ticked("full"),
                confirm: form.is_ticked("confirm"),
                ..ImportOptions::default()
            };
            upload::import_devices(fanfare, id, form.given("app"), options).await
        }
    }
}

fn options(form: &Form) -> Options {
    let [region, column, sheet, encoding] =
        ["region", "column", "sheet", "encoding"].map(|name| form.owned(name));
    Options { region, column, sheet, encoding }
}

impl Read {
    const ENCODINGS: [(&str, &str); 12] = [
        ("utf-8", "UTF-8"),
        ("utf-16le", "UTF-16"),
        ("windows-1256", "Arabic and Urdu"),
        ("windows-1250", "Central European"),
        ("gb18030", "Chinese"),
        ("windows-1251", "Cyrillic"),
        ("windows-1253", "Greek"),
        ("windows-1255", "Hebrew"),
        ("shift_jis", "Japanese"),
        ("windows-874", "Thai"),
        ("windows-1254", "Turkish"),
        ("windows-1252", "Western European"),
    ];

    /// Each column's position from 1, and its name.
    fn columns(&self) -> Vec<(usize, String)> {
        let Preview { header, rows, .. } = &self.preview;
        // A choice stays in the list while another mistake leaves no rows to show.
        let chosen = self.form.text("column").parse::<u8>().unwrap_or(0).into();
        let width = rows.iter().map(|read| read.row.cells.len()).fold(header.len().max(chosen), usize::max);
        let name = |at: usize| header.get(at).filter(|name| !name.is_empty()).cloned();
        (0..width).map(|at| (at + 1, name(at).unwrap_or_else(|| format!("Column {}", at + 1)))).collect()
    }

    /// The preview sees only the first rows, and usable numbers may come after them.
    fn is_in_doubt(&self) -> bool {
        !matches!(self.preview.unreadable, None | Some(Unreadable::NoUsableNumber { .. }))
    }
}
