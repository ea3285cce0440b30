//! The log: lines of text or JSON on standard error, or entries with fields where that leads to the journal.

use std::{
    fmt::{self, Write},
    io::{self, IsTerminal},
    os::unix::net::UnixDatagram,
};

use anyhow::bail;
use serde_json::{Map, Value};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    filter::{LevelFilter, Targets},
    layer::Context,
    prelude::*,
};

const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";

const FORMAT_VARIABLE: &str = "FANFARE_LOG_FORMAT";

pub fn start() -> anyhow::Result<()> {
    let json = match std::env::var(FORMAT_VARIABLE).unwrap_or_default().as_str() {
        "" | "text" => None,
        "json" => Some(JsonLines),
        other => {
            bail!("cannot use the environment variable {FORMAT_VARIABLE}: write text or json, not {other:?}")
        }
    };
    let wanted = std::env::var("FANFARE_LOG").ok().and_then(|level| level.parse().ok());
    // Other crates log access tokens and request bodies at their finer levels.
    let filter =
        Targets::new().with_default(Level::ERROR).with_target("fanfare", wanted.unwrap_or(LevelFilter::INFO));
    let journal = Journal::behind_stderr().filter(|_| json.is_none());
    let lines = (json.is_none() && journal.is_none()).then(|| {
        let colours = io::stderr().is_terminal();
        tracing_subscriber::fmt::layer().with_target(false).with_ansi(colours).with_writer(io::stderr)
    });
    tracing_subscriber::registry().with(filter).with(json).with(journal).with(lines).init();
    Ok(())
}

/// Says why the program ends, whatever the log's level.
pub fn report_failure(cause: &str) {
    if std::env::var(FORMAT_VARIABLE).is_ok_and(|format| format == "json") {
        JsonLine(Map::from_iter([("message".into(), cause.into())])).write(Level::ERROR);
    } else {
        eprintln!("error: {cause}");
    }
}

/// Writes each event as one flat object. tracing-subscriber's own JSON format needs a further crate.
struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = JsonLine(Map::new());
        event.record(&mut line);
        line.write(*event.metadata().level());
    }
}

struct JsonLine(Map<String, Value>);

impl JsonLine {
    fn add(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    fn write(mut self, level: Level) {
        self.add("time", format!("{:.6}", jiff::Timestamp::now()));
        self.add("level", level.as_str().to_lowercase());
        // One write, so that the lines of two threads cannot mix.
        let _ = io::Write::write_all(&mut io::stderr(), format!("{}\n", Value::Object(self.0)).as_bytes());
    }
}

impl Visit for JsonLine {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field.name(), value);
    }
}

/// Writes each field both as the journal's own, for `journalctl CAMPAIGN=7`, and into the message.
/// tracing-journald does only the first, and `journalctl` would then show "paused" without the reason.
struct Journal(UnixDatagram);

impl Journal {
    fn behind_stderr() -> Option<Self> {
        // The variable is inherited, so it counts only if it names this process's own stream.
        let stream = std::env::var("JOURNAL_STREAM").ok()?;
        let stderr = rustix::fs::fstat(io::stderr()).ok()?;
        (stream == format!("{}:{}", stderr.st_dev, stderr.st_ino)).then_some(())?;
        let socket = UnixDatagram::unbound().ok()?;
        socket.connect(JOURNAL_SOCKET).ok().map(|()| Self(socket))
    }
}

impl<S: Subscriber> Layer<S> for Journal {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut entry = Entry::default();
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let value = format!("{value:?}");
            if field.name() == "message" {
                message.insert_str(0, &value);
            } else {
                let _ = write!(message, " {field}={value}");
                let bare = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
                entry.add(&field.name().to_uppercase().replace('.', "_"), bare.unwrap_or(&value));
            }
        });
        let priority = match *event.metadata().level() {
            Level::ERROR => "3",
            Level::WARN => "4",
            Level::INFO => "6",
            _ => "7",
        };
        entry.add("MESSAGE", &message);
        entry.add("PRIORITY", priority);
        entry.add("SYSLOG_IDENTIFIER", "fanfare");
        if self.0.send(&entry.0).is_err() {
            let _ = io::Write::write_all(&mut io::stderr(), format!("<{priority}>{message}\n").as_bytes());
        }
    }
}

/// Fields in the journal's native protocol, in the form that allows any value.
#[derive(Default)]
struct Entry(Vec<u8>);

impl Entry {
    fn add(&mut self, name: &str, value: &str) {
        let length = (value.len() as u64).to_le_bytes();
        self.0.extend([name.as_bytes(), b"\n", &length, value.as_bytes(), b"\n"].concat());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_has_its_fields_on_their_own_and_in_the_message() {
        let (ours, journal) = UnixDatagram::pair().unwrap();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(Journal(ours)), || {
            tracing::warn!(campaign = 7, reason = "key", "paused");
        });
        let mut entry = [0; 256];
        let length = journal.recv(&mut entry).unwrap();
        assert_eq!(
            str::from_utf8(&entry[..length]).unwrap().replace("\0\0\0\0\0\0\0", ":"),
            "CAMPAIGN\n\x01:7\nREASON\n\x03:key\nMESSAGE\n\x1e:paused campaign=7 reason=\"key\"\n\
             PRIORITY\n\x01:4\nSYSLOG_IDENTIFIER\n\x07:fanfare\n"
        );
    }
}
