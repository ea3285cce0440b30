//! The sandbox's secrets and the files that hold them, which only their owner can read.
//!
//! Three keys are stored: the certificate authority's, an RSA key for Google and a P-256 key for Apple.
//! Everything about an app follows from those and its name, so a restart recognises the same
//! credentials.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use ring::{
    hmac,
    signature::{ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey},
};
use rsa::{
    PrivateKey,
    pkcs8::{EncodePrivateKey, LineEnding},
};
use rustls::{
    ServerConfig,
    pki_types::{PrivatePkcs8KeyDer, pem::PemObject},
};
use serde_json::json;

use crate::oauth::GOOGLE_PATH;
use fanfare_providers::{Provider, crypto};

pub(crate) const APPLE_KEY_ID: &str = "SANDBOXKEY";
/// A connection shows whom it is for before its first request only by the name that it asks TLS for.
pub(crate) const APNS_HOST: &str = "localhost";
const FCM_FILE_SUFFIX: &str = "-fcm-key.json";

// An RSA key is slow to make, so the sandboxes of one process share theirs.
static RIGHT_KEY: LazyLock<String> = LazyLock::new(new_rsa_key);
static WRONG_KEY: LazyLock<String> = LazyLock::new(new_rsa_key);

pub(crate) struct Keys {
    dir: PathBuf,
    address: SocketAddr,
    url: String,
    authority: Issuer<'static, KeyPair>,
    rsa_pem: String,
    rsa: RsaKeyPair,
    p256: KeyPair,
}

/// One app, as the providers know it.
pub(crate) struct App {
    pub name: String,
    pub project: String,
    pub client_email: String,
    pub client_id: String,
    pub client_secret: String,
    pub team_id: String,
    pub topic: String,
}

impl Keys {
    pub fn open(dir: PathBuf, mut address: SocketAddr) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let damaged = || io::Error::other(format!("{} holds a damaged key; empty it", dir.display()));

        let p256_key =
            |file| KeyPair::from_pem(&read_or_write(&dir.join(file), new_p256_key)?).map_err(|_| damaged());
        let ca_key = p256_key("ca-key.pem")?;
        let p256 = p256_key("p256-key.pem")?;
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "Fanfare sandbox authority");
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        read_or_write(&dir.join("ca.pem"), || Ok(ca.self_signed(&ca_key)?.pem()))?;

        let rsa_pem = read_or_write(&dir.join("rsa-key.pem"), || Ok(RIGHT_KEY.clone()))?;
        let der = PrivatePkcs8KeyDer::from_pem_slice(rsa_pem.as_bytes()).map_err(|_| damaged())?;
        let rsa = RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).map_err(|_| damaged())?;

        let url = format!("https://{address}");
        let authority = Issuer::new(ca, ca_key);
        Ok(Self { dir, address, url, authority, rsa_pem, rsa, p256 })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// On an address that [`APNS_HOST`] does not name, APNs goes without its first limit of one stream.
    pub fn apns_url(&self) -> String {
        if self.address.ip() == Ipv4Addr::LOCALHOST {
            format!("https://{APNS_HOST}:{}", self.address.port())
        } else {
            self.url.clone()
        }
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.join("ca.pem")
    }

    pub fn google_token_uri(&self) -> String {
        format!("{}{GOOGLE_PATH}", self.url)
    }

    pub fn tls(&self) -> io::Result<Arc<ServerConfig>> {
        let build = || -> Result<_, crate::BoxError> {
            let key = KeyPair::generate()?;
            let mut params = CertificateParams::new([APNS_HOST.into(), self.address.ip().to_string()])?;
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
            let chain = vec![params.signed_by(&key, &self.authority)?.into()];
            Ok(ServerConfig::builder_with_provider(crypto())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(chain, key.into())?)
        };
        let mut tls = build().map_err(io::Error::other)?;
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(tls))
    }

    /// Whether the right service account key made this signature.
    pub fn signed_rs256(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, self.rsa.public())
            .verify(message, signature)
            .is_ok()
    }

    /// Whether the right `.p8` key made this signature.
    pub fn signed_es256(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.p256.public_key_raw())
            .verify(message, signature)
            .is_ok()
    }

    pub fn app(&self, name: &str) -> App {
        let digest = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.rsa_pem.as_bytes()), name.as_bytes());
        let (id, secret) = digest.as_ref().split_at(12);
        let client_id: String = id.iter().map(|byte| char::from(b'1' + byte % 9)).collect();
        let project = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        App {
            name: name.into(),
            client_email: format!("sender-{client_id}@{project}.invalid"),
            client_secret: BASE64_URL_SAFE_NO_PAD.encode(secret),
            team_id: format!("T{}", &client_id[..9]),
            topic: format!("invalid.sandbox.{project}"),
            project,
            client_id,
        }
    }

    /// The apps that an earlier run wrote key files for.
    pub fn known_apps(&self) -> io::Result<Vec<String>> {
        let mut apps = Vec::new();
        for file in fs::read_dir(&self.dir)? {
            if let Some(stem) = file?.file_name().to_string_lossy().strip_suffix(FCM_FILE_SUFFIX) {
                apps.extend(form_urlencoded::parse(stem.as_bytes()).map(|(name, _)| name.into_owned()));
            }
        }
        Ok(apps)
    }

    pub fn key_file(&self, app: &App, provider: Provider) -> PathBuf {
        let stem: String = form_urlencoded::byte_serialize(app.name.as_bytes()).collect();
        self.dir.join(match provider {
            Provider::Fcm => stem + FCM_FILE_SUFFIX,
            Provider::Huawei => stem + "-huawei-secret",
            Provider::Apns => stem + "-apns-key.p8",
        })
    }

    pub fn write_right(&self, app: &App) -> io::Result<()> {
        write(&self.key_file(app, Provider::Fcm), &self.service_account(app, &self.rsa_pem))?;
        write(&self.key_file(app, Provider::Huawei), &app.client_secret)?;
        write(&self.key_file(app, Provider::Apns), &self.p256.serialize_pem())
    }

    pub fn write_wrong(&self, app: &App, provider: Provider) -> io::Result<()> {
        let contents = match provider {
            Provider::Fcm => self.service_account(app, &WRONG_KEY),
            Provider::Huawei => "not-the-secret".into(),
            Provider::Apns => new_p256_key().map_err(io::Error::other)?,
        };
        write(&self.key_file(app, provider), &contents)
    }

    fn service_account(&self, app: &App, private_key: &str) -> String {
        let key = json!({
            "type": "service_account",
            "project_id": app.project,
            "client_email": app.client_email,
            "private_key": private_key,
            "token_uri": self.google_token_uri(),
        });
        format!("{key:#}\n")
    }
}

fn new_rsa_key() -> String {
    let key = PrivateKey::new(&mut rand::rng(), 2048).expect("2,048 bits is a valid size");
    key.to_pkcs8_pem(LineEnding::LF).expect("a new key can be encoded").to_string()
}

fn new_p256_key() -> Result<String, rcgen::Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.serialize_pem())
}

fn read_or_write(path: &Path, create: impl FnOnce() -> Result<String, rcgen::Error>) -> io::Result<String> {
    if !path.try_exists()? {
        write(path, &create().map_err(io::Error::other)?)?;
    }
    fs::read_to_string(path)
}

/// Renames into place, so that a sender never reads half a key.
fn write(path: &Path, contents: &str) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(contents.as_bytes())?;
    fs::rename(draft, path)
}
