//! Checks a provider's reading of the replies in `fixtures/replies`. The sandbox's tests run the whole clients.

use std::{fs, time::Duration};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Verdict,
    reply::{Reading, Reply},
};

/// Checks `read` against each row of a file in `fixtures/replies`.
pub(crate) fn check_replies(file: &str, read: impl Fn(Reply) -> Reading) {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Row {
        case: String,
        status: u16,
        also_status: Option<u16>,
        retry_after: Option<u64>,
        body: Value,
        verdict: String,
        #[serde(default)]
        names: String,
        #[serde(default)]
        unauthorized: bool,
    }

    let rows = fs::read(format!("{}/../fixtures/replies/{file}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
    for row in serde_json::from_slice::<Vec<Row>>(&rows).unwrap() {
        let body = Bytes::from(row.body.as_str().map_or_else(|| row.body.to_string(), String::from));
        let retry_after = row.retry_after.map(Duration::from_secs);
        for status in [row.status].into_iter().chain(row.also_status) {
            let reading = read(Reply { status, retry_after, id: None, body: body.clone() });
            assert_eq!(matches!(reading, Reading::Unauthorized(_)), row.unauthorized, "{}", row.case);
            let (Reading::Final(answer) | Reading::Unauthorized(answer)) = reading;
            assert_eq!(format!("{:?}", answer.verdict), row.verdict, "{} under {status}", row.case);
            assert_eq!(answer.reason.is_empty(), answer.verdict == Verdict::Accepted, "{}", row.case);
            assert!(answer.reason.contains(&row.names), "{}: {}", row.case, answer.reason);
            assert!(!answer.reason.contains("tokA"), "{}", row.case);
        }
    }
}
