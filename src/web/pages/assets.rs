//! The style sheet, the script and the icon, which are part of the binary.

use axum::{http::header, response::IntoResponse};

pub async fn style() -> impl IntoResponse {
    let sheets = concat!(
        include_str!("../../../assets/frame.css"),
        include_str!("../../../assets/forms.css"),
        include_str!("../../../assets/parts.css"),
    );
    asset("text/css; charset=utf-8", sheets)
}

pub async fn script() -> impl IntoResponse {
    // They use nothing of each other's. Text is put back last, when whatever follows typing is listening.
    let scripts = concat!(
        include_str!("../../../assets/clicks.js"),
        include_str!("../../../assets/fanfare.js"),
        include_str!("../../../assets/places.js"),
        include_str!("../../../assets/typed.js"),
    );
    asset("text/javascript; charset=utf-8", scripts)
}

pub async fn icon() -> impl IntoResponse {
    asset("image/svg+xml", include_str!("../../../assets/icon.svg"))
}

/// Cached for long enough to save a visit's requests, and briefly enough for an upgrade to show.
fn asset(kind: &'static str, text: &'static str) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")], text)
}
