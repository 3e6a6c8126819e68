//! The log: one line for each event, as text or as a flat JSON object.
//!
//! Errors quote what users and pods have sent, so every value is escaped: none can pass for a line
//! or a key of its own.

use std::{fmt, io};

use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::{DefaultFields, JsonFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

use crate::RequestId;

/// The target of the audit events, which no filter turns off.
pub const AUDIT: &str = "trefoil_audit";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive, parse_err_ty = String, parse_err_fn = unknown)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

fn unknown(text: &str) -> String {
    format!("'{text}' is not one of text, json")
}

/// Logs to standard error what `RUST_LOG` asks for or, without that, what `filter` does.
pub fn start_logging(format: LogFormat, filter: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| filter.into());
    let audit = format!("{AUDIT}=info").parse().expect("it is a valid directive");
    tracing_subscriber::fmt()
        .with_env_filter(filter.add_directive(audit))
        .with_writer(io::stderr)
        .with_ansi(false)
        .fmt_fields(format)
        .event_format(format)
        .init();
}

impl<'a> FormatFields<'a> for LogFormat {
    fn format_fields<R: RecordFields>(&self, line: Writer<'a>, fields: R) -> fmt::Result {
        match self {
            Self::Text => DefaultFields::new().format_fields(line, fields),
            Self::Json => JsonFields::new().format_fields(line, fields),
        }
    }
}

/// The library's own lines nest the spans' fields, and have no place for the request's id.
impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, LogFormat> for LogFormat {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, Self>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (level, target) = (event.metadata().level(), event.metadata().target());
        let (mut time, mut own) = (String::new(), String::new());
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        self.format_fields(Writer::new(&mut own), event)?;
        let spans = context.event_scope().into_iter().flatten().filter_map(|span| {
            Some(span.extensions().get::<FormattedFields<Self>>()?.fields.clone())
        });
        let (fields, id) = ([own].into_iter().chain(spans), RequestId::current());
        if *self == Self::Json {
            write!(line, r#"{{"time":"{time}","level":"{level}","target":"{target}""#)?;
            for object in fields.filter(|object| object != "{}") {
                write!(line, ",{}", &object[1..object.len() - 1])?;
            }
            id.iter().try_for_each(|id| write!(line, r#","request_id":"{id}""#))?;
            return line.write_str("}\n");
        }
        write!(line, "{time} {level:>5} {target}:")?;
        for text in fields.chain(id.map(|id| format!("request_id={id}"))) {
            line.write_char(' ')?;
            text.chars().try_for_each(|letter| match letter.is_control() {
                true => write!(line, "{}", letter.escape_default()),
                false => line.write_char(letter),
            })?;
        }
        line.write_char('\n')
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
        let log = tracing_subscriber::fmt().with_writer(Arc::new(writer)).with_ansi(false);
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
