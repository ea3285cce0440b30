//! One app's settings for one provider, for callers that do not care which.

use std::{num::NonZeroU32, path::Path, sync::Arc, time::Duration};

use crate::{
    Client, Endpoint, Message, Mode, Network, Payload, PayloadError, Provider, SetupError, apns, fcm, huawei,
};

#[derive(Clone, Debug)]
pub enum Settings {
    Fcm(fcm::Settings),
    Huawei(huawei::Settings),
    Apns(apns::Settings),
}

impl Settings {
    pub fn provider(&self) -> Provider {
        match self {
            Self::Fcm(_) => Provider::Fcm,
            Self::Huawei(_) => Provider::Huawei,
            Self::Apns(_) => Provider::Apns,
        }
    }

    /// Devices a second.
    pub fn rate(&self) -> NonZeroU32 {
        match self {
            Self::Fcm(fcm) => fcm.rate,
            Self::Huawei(huawei) => huawei.rate,
            Self::Apns(apns) => apns.rate,
        }
    }

    pub fn ramp_up(&self) -> Duration {
        match self {
            Self::Fcm(fcm) => fcm.ramp_up,
            Self::Huawei(huawei) => huawei.ramp_up,
            Self::Apns(apns) => apns.ramp_up,
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        match self {
            Self::Fcm(fcm) => &fcm.endpoint,
            Self::Huawei(huawei) => &huawei.endpoint,
            Self::Apns(apns) => &apns.endpoint,
        }
    }

    pub fn key_file(&self) -> &Path {
        match self {
            Self::Fcm(fcm) => &fcm.service_account,
            Self::Huawei(huawei) => &huawei.client_secret_file,
            Self::Apns(apns) => &apns.key_file,
        }
    }

    /// A warning about settings that work, but lose messages.
    pub fn advice(&self) -> Option<String> {
        let remedy = match self {
            Self::Fcm(fcm) if !fcm.alerts_iphones() => {
                "set `iphone_alert = true`, which changes nothing for Android"
            }
            Self::Apns(apns) if apns.mode == Mode::Data => "remove `mode` if people should see the messages",
            _ => return None,
        };
        Some(format!("in data mode iPhones get background pushes, which Apple throttles and drops; {remedy}"))
    }

    /// Checks `message` and puts it in the provider's terms. Reads no key file.
    pub fn payload(&self, message: &Message) -> Result<Payload, PayloadError> {
        crate::style::check_urls(message)?;
        match self {
            Self::Fcm(fcm) => fcm::payload(fcm, message),
            Self::Huawei(huawei) => huawei::payload(huawei, message),
            Self::Apns(apns) => apns::payload(apns, message),
        }
    }

    /// Reads the key file and contacts nobody.
    pub fn connect(&self, network: &Network) -> Result<Arc<dyn Client>, SetupError> {
        Ok(match self {
            Self::Fcm(fcm) => Arc::new(fcm::connect(fcm, network)?),
            Self::Huawei(huawei) => Arc::new(huawei::Huawei::new(huawei, network)?),
            Self::Apns(apns) => Arc::new(apns::connect(apns, network)?),
        })
    }
}
