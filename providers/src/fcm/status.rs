//! The body of FCM's errors, and whom it blames.

use serde::Deserialize;

/// A `google.rpc.Status`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    status: String,
    message: String,
    details: Vec<Detail>,
}

/// The fields of `FcmError`, `ApnsError`, `BadRequest`, `ErrorInfo` and `QuotaFailure`. Only `reason` is
/// in two of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    #[serde(rename = "@type")]
    kind: String,
    error_code: Option<String>,
    status_code: u16,
    reason: String,
    metadata: Metadata,
    field_violations: Vec<Violation>,
    violations: Vec<Violation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    quota_limit: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Violation {
    field: String,
    subject: String,
    description: String,
}

/// Whose limit a 429 is about.
pub(super) enum Limit {
    Device,
    Project,
}

impl Status {
    /// Empty if the body is something else.
    pub fn parse(body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Body {
            error: Status,
        }
        serde_json::from_slice(body).map(|body: Body| body.error).unwrap_or_default()
    }

    pub fn code(&self) -> &str {
        self.details.iter().find_map(|detail| detail.error_code.as_deref()).unwrap_or_default()
    }

    /// Whether FCM wrote this, and not a gateway in front of it.
    pub fn is_own(&self) -> bool {
        !self.status.is_empty() || !self.code().is_empty()
    }

    /// The status and the reason with which Apple refused FCM, either of which may be left out.
    pub fn apples_answer(&self) -> Option<(u16, &str)> {
        let apple = self.details.iter().find(|detail| detail.kind.ends_with(".ApnsError"))?;
        let is_disabled = |text: &&String| text.contains("device token is disabled");
        Some(match [&apple.reason, &self.message].iter().any(is_disabled) {
            true => (410, "Unregistered"),
            false => (apple.status_code, crate::reply::apple_code(&apple.reason)),
        })
    }

    fn fields(&self) -> impl Iterator<Item = &str> {
        self.details.iter().flat_map(|detail| &detail.field_violations).map(|violation| &*violation.field)
    }

    /// A path in the request, which unlike FCM's free text is the same for every device.
    pub fn faulty_field(&self) -> Option<&str> {
        self.fields().find(|field| field.starts_with("message.") && field.len() <= 64)
    }

    pub fn blames_token(&self) -> bool {
        let message = self.message.to_lowercase();
        self.fields().any(|field| field == "message.token")
            || (message.contains("registration token") && message.contains("not a valid"))
            || message.contains("registration token is not valid")
    }

    /// Names are asked before free text, which can speak of devices when it means the project.
    pub fn limit(&self) -> Option<Limit> {
        let violations = || self.details.iter().flat_map(|detail| &detail.violations);
        let quotas = self.details.iter().map(|detail| &detail.metadata.quota_limit);
        if let Some(limit) =
            quotas.chain(violations().map(|it| &it.subject)).find_map(|it| Limit::named_in(it))
        {
            return Some(limit);
        }
        // Google's front end counts by project, and answers before FCM sees the device.
        if self.code().is_empty() || self.details.iter().any(|detail| detail.reason == "RATE_LIMIT_EXCEEDED")
        {
            return Some(Limit::Project);
        }
        violations().map(|it| &it.description).chain([&self.message]).find_map(|it| Limit::named_in(it))
    }
}

impl Limit {
    /// A text that has both words means the project, unless it counts by the device.
    fn named_in(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace(' ', "");
        if text.starts_with("device:") || text.contains("perdevice") {
            Some(Self::Device)
        } else if text.contains("project") {
            Some(Self::Project)
        } else {
            text.contains("device").then_some(Self::Device)
        }
    }
}
