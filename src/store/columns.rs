//! How the model's types are read from columns and rows, so that the model need not know.

use sqlx::{Database, Decode, FromRow, Row, Type, error::BoxDynError, postgres::PgRow, sqlite::SqliteRow};

use crate::{
    Time,
    model::{
        AuditEntry, Campaign, CampaignId, Content, Counts, DeliveryState, DeviceId, Headcount, ImportSummary,
        Key, List, ListId, MessageId, Rate, Reason, Recorded, Rejected, Resend, Role, RuleSet, Scope, Stages,
        State, Status, Upload, UploadId, User, UserId, WorkerId,
        job::{JobState, LeaseId, OnDeath, Queue},
    },
};

/// Reads each type from a column of the `$stored` type, by way of `$read`.
macro_rules! columns {
    ($stored:ty: $($name:ty => $read:expr),* $(,)?) => {$(
        impl<DB: Database> Type<DB> for $name
        where
            $stored: Type<DB>,
        {
            fn type_info() -> DB::TypeInfo {
                <$stored>::type_info()
            }

            fn compatible(column: &DB::TypeInfo) -> bool {
                <$stored>::compatible(column)
            }
        }

        impl<'r, DB: Database> Decode<'r, DB> for $name
        where
            $stored: Decode<'r, DB>,
        {
            fn decode(value: DB::ValueRef<'r>) -> Result<Self, BoxDynError> {
                $read(<$stored>::decode(value)?)
            }
        }
    )*};
}

/// Reads each field from the column of its name, or of the name given. The fields after the semicolon are
/// records of their own in the same row.
macro_rules! record {
    ($name:ident $fields:tt) => {
        record!(SqliteRow, $name $fields);
        record!(PgRow, $name $fields);
    };
    ($row:ty, $name:ident { $($field:ident $(: $column:literal)?),* $(; $($part:ident),*)? }) => {
        impl FromRow<'_, $row> for $name {
            fn from_row(row: &$row) -> sqlx::Result<Self> {
                Ok(Self {
                    $($field: row.try_get([$($column,)? stringify!($field)][0])?,)*
                    $($($part: FromRow::from_row(row)?,)*)?
                })
            }
        }
    };
}

fn named<T: std::str::FromStr<Err = strum::ParseError>>(name: String) -> Result<T, BoxDynError> {
    Ok(name.parse()?)
}

fn json<T: serde::de::DeserializeOwned>(text: String) -> Result<T, BoxDynError> {
    Ok(serde_json::from_str(&text)?)
}

columns! { i64:
    Time => |ms| Ok(Time(ms)),
    CampaignId => |id| Ok(CampaignId(id)),
    DeviceId => |id| Ok(DeviceId(id)),
    ListId => |id| Ok(ListId(id)),
    MessageId => |id| Ok(MessageId(id)),
    Rate => |per_hour| Ok(Rate { per_hour: u64::try_from(per_hour)? }),
    UploadId => |id| Ok(UploadId(id)),
    UserId => |id| Ok(UserId(id)),
    WorkerId => |id| Ok(WorkerId(id)),
}

columns! { String:
    DeliveryState => named,
    JobState => named,
    OnDeath => named,
    Role => named,
    Scope => named,
    State => named,
    Content => json,
    Headcount => json,
    ImportSummary => json,
    Reason => json,
    Recorded => json,
    RuleSet => json,
}

record! { AuditEntry { id, at, actor, action, subject, old: "old_value", new: "new_value" } }
record! { Campaign {
    id, app, list_id, r#type: "type", content, made_under: "rules", total, created_at, created_by, pruned_at;
    status, counts, stages
} }
record! { Counts { waiting, accepted, failed, unconfirmed, no_device, suppressed } }
record! { Key { id, name, scope, default_app, created_at, created_by } }
record! { LeaseId { id, attempt } }
record! { List { id, name, job: "job_id", created_at, summary: "sum" } }
record! { Queue { name, limit: "concurrency", queued, running } }
record! { Rejected { line, cause, cell } }
record! { Resend { failed: "resends_failed", unconfirmed: "resends_unconfirmed", from: "resends_from" } }
record! { Stages { read_us, look_up_us, wait_for_rate_us, provider_us, record_us } }
record! { Status {
    state, reason, version, rate: "hourly_rate", send_at, expires_at, started_at, ended_at, approved_by, approved_at, authors,
    revision, device_clock, walked_to, retrying, returns_to, active_at, stalled_ms, sampled_at;
    resend
} }
record! { Upload { id, name, size, created_at } }
record! { User { id, name, role, created_at } }
