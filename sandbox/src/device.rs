//! How a device behaves, which its token's prefix says.

use fanfare_providers::Provider;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Device {
    Healthy,
    /// Accepted, and answered late.
    Slow,
    Dead,
    Malformed,
    /// Registered with another sender, or in APNs' other environment.
    Mismatched,
    /// An iPhone whose project has a bad APNs key.
    BadApnsKey,
    /// An iPhone for which FCM passes on this status and reason of Apple's.
    RefusedByApple(u16, &'static str),
    /// Over its own message limit.
    Busy,
    /// Over a limit, without being told whose.
    Limited,
    /// Draws the refusal that blames the app.
    Denied,
    /// Draws the refusal that blames the text.
    Sensitive,
    /// Draws the provider's own internal error.
    Failing,
    /// Draws a gateway's 502.
    Bouncing,
}

impl Device {
    /// `first_time` is asked only of a device that fails once.
    pub fn of(token: &str, provider: Provider, first_time: impl FnOnce() -> bool) -> Self {
        let is_fcm = provider == Provider::Fcm;
        let (device, only_once) = match token.split_once('-').map(|(prefix, _)| prefix) {
            Some("slow") => (Self::Slow, false),
            Some("dead") => (Self::Dead, false),
            Some("malformed") => (Self::Malformed, false),
            Some("mismatch") => (Self::Mismatched, false),
            Some("apnskey") if is_fcm => (Self::BadApnsKey, false),
            Some("iosdead") if is_fcm => (Self::RefusedByApple(410, "Unregistered"), false),
            Some("iosbad") if is_fcm => (Self::RefusedByApple(400, "BadDeviceToken"), false),
            Some("iosbusy") if is_fcm => (Self::RefusedByApple(429, "TooManyRequests"), true),
            Some("limited") if is_fcm => (Self::Limited, true),
            Some("denied") if !is_fcm => (Self::Denied, false),
            Some("sensitive") if provider == Provider::Huawei => (Self::Sensitive, false),
            // Huawei's send reply never reports a device's limit.
            Some("busy") if provider != Provider::Huawei => (Self::Busy, true),
            Some("once") => (Self::Failing, true),
            Some("always") => (Self::Failing, false),
            Some("bounce") => (Self::Bouncing, false),
            _ => (Self::Healthy, false),
        };
        if only_once && !first_time() { Self::Healthy } else { device }
    }

    pub fn accepts(self) -> bool {
        matches!(self, Self::Healthy | Self::Slow)
    }
}

/// Whether `token` ends in `@NAME` for a name other than `app`.
pub(crate) fn is_foreign(token: &str, app: &str) -> bool {
    token.rsplit_once('@').is_some_and(|(_, owner)| owner != app)
}
