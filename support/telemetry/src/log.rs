//! The log: one line for each event, as text or as a flat JSON object.
//!
//! Errors quote what users and pods have sent, so every value is escaped: none can pass for a line
//! or a key of its own.

use std::fmt::{self, Debug, Write};
use std::io;
use std::str::FromStr;

use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

use crate::RequestId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Logs to standard error what `RUST_LOG` asks for or, without that, what `filter` does.
pub fn start_logging(format: LogFormat, filter: &str) {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| filter.into()))
        .with_writer(io::stderr)
        .fmt_fields(format)
        .event_format(format)
        .init();
}

impl FromStr for LogFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(format!("'{text}' is not one of text, json")),
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, LogFormat> for LogFormat {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, Self>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (level, target) = (event.metadata().level(), event.metadata().target());
        let is_json = *self == Self::Json;
        line.write_str(if is_json { r#"{"time":""# } else { "" })?;
        SystemTime.format_time(&mut line)?;
        match self {
            Self::Text => write!(line, " {level:>5} {target}:")?,
            Self::Json => write!(line, r#"","level":"{level}","target":"{target}""#)?,
        }
        self.format_fields(line.by_ref(), event)?;
        for span in context.event_scope().into_iter().flatten() {
            if let Some(fields) = span.extensions().get::<FormattedFields<Self>>() {
                line.write_str(fields)?;
            }
        }
        if let Some(id) = RequestId::current() {
            self.write_field(&mut line, "request_id", &format_args!("{id}"))?;
        }
        line.write_str(if is_json { "}\n" } else { "\n" })
    }
}

/// Each field starts with its separator, so those of an event and its spans can simply be joined.
impl<'a> FormatFields<'a> for LogFormat {
    fn format_fields<R: RecordFields>(&self, line: Writer<'a>, fields: R) -> fmt::Result {
        let mut visitor = Fields { format: *self, line, outcome: Ok(()) };
        fields.record(&mut visitor);
        visitor.outcome
    }
}

impl LogFormat {
    fn write_field(self, line: &mut Writer<'_>, name: &str, value: &dyn Debug) -> fmt::Result {
        match self {
            Self::Text if name == "message" => line.write_char(' ')?,
            Self::Text => write!(line, " {name}=")?,
            Self::Json => write!(line, r#","{name}":""#)?,
        }
        write!(Escaping(self, line), "{value:?}")?;
        line.write_str(if self == Self::Json { "\"" } else { "" })
    }
}

struct Fields<'a> {
    format: LogFormat,
    line: Writer<'a>,
    outcome: fmt::Result,
}

impl Fields<'_> {
    /// A number or a truth value, which needs neither quotes nor escapes.
    fn bare(&mut self, field: &Field, value: impl fmt::Display) {
        self.outcome = self.outcome.and(match self.format {
            LogFormat::Text => write!(self.line, " {field}={value}"),
            LogFormat::Json => write!(self.line, r#","{field}":{value}"#),
        });
    }
}

impl Visit for Fields<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let written = self.format.write_field(&mut self.line, field.name(), value);
        self.outcome = self.outcome.and(written);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match self.format {
            LogFormat::Text => self.record_debug(field, &value),
            LogFormat::Json => self.record_debug(field, &format_args!("{value}")),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.bare(field, value);
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.bare(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.bare(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.bare(field, value);
    }
}

struct Escaping<'a, 'line>(LogFormat, &'a mut Writer<'line>);

impl Write for Escaping<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let Self(format, line) = self;
        let is_json = *format == LogFormat::Json;
        let is_special = |letter: char| letter.is_control() || is_json && "\"\\".contains(letter);
        let mut written = 0;
        for (at, letter) in text.char_indices().filter(|&(_, letter)| is_special(letter)) {
            line.write_str(&text[written..at])?;
            match is_json && letter.is_control() {
                true => write!(line, "\\u{:04x}", u32::from(letter))?,
                false => write!(line, "{}", letter.escape_default())?,
            }
            written = at + letter.len_utf8();
        }
        line.write_str(&text[written..])
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;

    const HOSTILE: &str = "a\"\\\n\u{1b}[2Jé";

    async fn logged(format: LogFormat, id: RequestId) -> String {
        let (mut reader, writer) = io::pipe().unwrap();
        let log = tracing_subscriber::fmt().with_writer(Arc::new(writer));
        let log = log.fmt_fields(format).event_format(format).finish();
        let event = || {
            let _span = tracing::info_span!("job", kind = "port").entered();
            tracing::warn!(error = HOSTILE, failures = 2, "saw {HOSTILE}");
        };
        id.scope(async { tracing::subscriber::with_default(log, event) }).await;
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        text
    }

    #[tokio::test]
    async fn hostile_text_stays_inside_its_value() {
        let id = RequestId::random();

        let text = logged(LogFormat::Text, id).await;
        assert!(!text.trim_end().contains(char::is_control), "{text}");
        assert!(text.ends_with(&format!(" failures=2 kind=\"port\" request_id={id}\n")), "{text}");

        let line: Value = serde_json::from_str(&logged(LogFormat::Json, id).await).unwrap();
        let expected = json!({
            "time": line["time"].as_str().unwrap(),
            "level": "WARN",
            "target": module_path!(),
            "message": format!("saw {HOSTILE}"),
            "error": HOSTILE,
            "failures": 2,
            "kind": "port",
            "request_id": id.to_string(),
        });
        assert_eq!(line, expected);
    }
}
