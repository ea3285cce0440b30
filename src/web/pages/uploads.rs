//! A file that has been uploaded: how it would be read, and the choices that settle a doubt.

use askama::Template;
use axum::extract::Path;
use fanfare_reader::{Preview, Unreadable, is_absent};
use strum::VariantArray;

use super::{
    answer::{Answer, go_to, go_to_with},
    filters,
    flash::Flash,
    form::Form,
    frame::Frame,
    import_form::{self, Choice, IGNORE, MAP, READ},
    jobs,
};
use crate::{
    Fanfare, Provider, Refusal,
    audience::{
        device::{Columns, NO_PROVIDER},
        preview::{FilePreview, Purpose},
        upload::{self, Requested},
    },
    jobs::Record,
    model::{Basis, ColumnRole, MappedColumn, MappedProvider, Mapping, Upload, UploadId},
    web::Caller,
};

#[derive(Template)]
#[template(path = "upload/read.html")]
struct Read {
    frame: Frame,
    form: Form,
    purpose: Purpose,
    upload: Upload,
    preview: Preview,
    mapping: Option<Mapping>,
}

/// One entry of a list to choose from.
struct Entry {
    value: String,
    text: String,
    is_selected: bool,
    is_disabled: bool,
}

pub async fn read(frame: Frame, Path((id, purpose)): Path<(UploadId, Purpose)>, form: Form) -> Answer {
    let form = import_form::for_its_sheet(form);
    let upload = match upload::find(&frame, id).await {
        // Back leads here from an import's job.
        Err(error) if error.is::<Refusal>() => {
            return go_to_with("/jobs", Flash::Notice("That file has been imported or discarded.".into()));
        }
        found => found?,
    };
    let FilePreview { start, mapping } =
        upload::preview(&frame, id, purpose, import_form::options(&form)).await?;
    let page = Read { frame, form, purpose, upload, preview: start, mapping };
    page.form.on(&page)
}

pub async fn import(frame: Frame, Path((id, purpose)): Path<(UploadId, Purpose)>, form: Form) -> Answer {
    // Import was pressed before the new sheet had been shown.
    if import_form::has_changed_sheet(&form) {
        let form = import_form::for_its_sheet(form);
        return go_to(&import_form::address(&import_form::requested(id, purpose, &form)));
    }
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
    import_form::check(form)?;
    upload::expect_idle(fanfare, id).await?;
    let Requested { app, options, .. } = import_form::requested(id, purpose, form);
    match purpose {
        Purpose::List => upload::import_list(fanfare, id, app.as_deref(), options.file).await,
        Purpose::OptOuts => upload::import_opt_outs(fanfare, id, options.file).await,
        Purpose::Devices => upload::import_devices(fanfare, id, app.as_deref(), options).await,
    }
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

    const DATE_ORDERS: [(&str, &str); 2] = [("dmy", "Day first"), ("mdy", "Month first")];

    /// Each column's position from 1, and its name.
    fn columns(&self) -> Vec<(usize, String)> {
        let Preview { header, rows, .. } = &self.preview;
        let width = rows.iter().map(|read| read.row.cells.len()).fold(header.len(), usize::max);
        let width = self.mapping.as_ref().map_or(width, |mapping| mapping.columns.len());
        let name = |at: usize| header.get(at).filter(|name| !name.is_empty()).cloned();
        (0..width).map(|at| (at + 1, name(at).unwrap_or_else(|| format!("Column {}", at + 1)))).collect()
    }

    fn mapped(&self, position: &usize) -> Option<&MappedColumn> {
        self.mapping.as_ref()?.columns.get(position - 1)
    }

    fn example(&self, position: &usize) -> &str {
        let rows = self.preview.rows.iter().filter(|read| read.row.cells != self.preview.header);
        rows.map(|read| read.row.cell(position - 1)).find(|cell| !is_absent(cell)).unwrap_or_default()
    }

    /// A field's entries. What the field holds stays among them, even if it came from the API or another
    /// mistake leaves nothing to list.
    fn entries(
        &self,
        field: &str,
        listed: impl IntoIterator<Item = (impl ToString, impl ToString)>,
    ) -> Vec<Entry> {
        let held = self.form.text(field);
        let mut entries = vec![Entry::new("", "Find it", held)];
        entries.extend(listed.into_iter().map(|(value, text)| Entry::new(value, text, held)));
        if entries.iter().all(|entry| !entry.is_selected) {
            entries.push(Entry::new(held, held, held));
        }
        entries
    }

    fn sheets(&self) -> Vec<Entry> {
        self.entries("sheet", self.preview.sheets.iter().map(|sheet| (sheet.trim(), sheet)))
    }

    /// What a column can be read as. It is empty where there is nothing to choose.
    fn roles(&self, column: &MappedColumn) -> Vec<Entry> {
        let roles: &[_] = match self.purpose {
            _ if column.read_as.contains(&ColumnRole::Msisdn) => return Vec::new(),
            Purpose::OptOuts => return Vec::new(),
            Purpose::List => &[],
            Purpose::Devices => &Columns::ROLES,
        };
        let is_chosen = |column: &MappedColumn| column.decided_by == Some(Basis::Choice);
        let (held, unchosen) = match (is_chosen(column), column.read_as.first()) {
            (false, _) => (String::new(), filters::capitalised(&column.reading())),
            (true, role) => (role.map_or(IGNORE.into(), ToString::to_string), "Find it".into()),
        };
        let others =
            self.mapping.iter().flat_map(|mapping| &mapping.columns).filter(|other| *other != column);
        let taken: Vec<_> =
            others.filter(|other| is_chosen(other)).flat_map(|other| &other.read_as).collect();
        let roles = roles.iter().map(|role| Entry {
            is_disabled: taken.contains(&role),
            ..Entry::new(role, filters::capitalised(role.contents()), &held)
        });
        let ignore = Entry::new(IGNORE, "Do not read it", &held);
        [Entry::new("", unchosen, &held)].into_iter().chain(roles).chain([ignore]).collect()
    }

    fn providers(&self, name: &MappedProvider) -> Vec<Entry> {
        let (held, unchosen) = match (name.is_chosen, name.read_as) {
            (true, provider) => (provider.map_or(NO_PROVIDER, Into::into), "Find it".into()),
            (false, Some(provider)) => ("", format!("{} (by its name)", filters::branded(provider.into()))),
            (false, None) => ("", "Unknown, so not read".into()),
        };
        let providers =
            Provider::VARIANTS.iter().map(|&it| Entry::new(it, filters::branded(it.into()), held));
        let skip = Entry::new(NO_PROVIDER, "Do not read these rows", held);
        [Entry::new("", unchosen, held)].into_iter().chain(providers).chain([skip]).collect()
    }

    /// The choices that have no list while there is no mapping. They must outlast that, unless they cause it.
    fn unlisted(&self) -> Vec<Choice> {
        let mut choices =
            import_form::choices(&import_form::requested(self.upload.id, self.purpose, &self.form));
        choices.retain(|choice| choice.field.starts_with(READ) || choice.field.starts_with(MAP));
        choices
    }

    /// The preview sees only the first rows, and usable numbers may come after them.
    fn is_in_doubt(&self) -> bool {
        !matches!(self.preview.unreadable, None | Some(Unreadable::NoUsableNumber { .. }))
    }
}

impl Entry {
    /// `held` is the value that its field has.
    fn new(value: impl ToString, text: impl ToString, held: &str) -> Self {
        let value = value.to_string();
        Self { is_selected: value == held, value, text: text.to_string(), is_disabled: false }
    }
}
