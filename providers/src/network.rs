//! The way out to the providers: trusted roots, the proxy and the connect timeout, the same for every
//! HTTP client.

use std::{
    env,
    error::Error,
    fmt, iter,
    path::Path,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::net::TcpStream;
use tower_service::Service;

use crate::{Answer, SetupError, setup::read_file};

/// Firewalls forget quiet connections without telling either end, and a request written to one is left
/// unconfirmed. No connection is used after twice this long in silence.
const IDLE: Duration = Duration::from_secs(30);

/// A proxy's loopback is not ours.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub struct Network {
    route: Arc<Route>,
    http: reqwest::Client,
    /// [`IDLE`], unless a test cannot wait so long.
    pub(crate) idle: Duration,
}

/// Leaves out the proxy, whose URL may hold a password.
impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").finish_non_exhaustive()
    }
}

struct Route {
    tls: ClientConfig,
    proxy: Option<Proxy>,
    request_timeout: Duration,
}

/// One proxy, in the form that each HTTP library takes.
struct Proxy {
    hyper: Matcher,
    reqwest: reqwest::Proxy,
}

impl Network {
    /// Trusts the system's roots and `ca_file`, and obeys `HTTPS_PROXY` and `NO_PROXY`.
    pub fn new(ca_file: Option<&Path>, request_timeout: Duration) -> Result<Self, SetupError> {
        let bypass = format!("{},{LOOPBACK}", variable("NO_PROXY").unwrap_or_default());
        let proxy = variable("HTTPS_PROXY").map(|url| Proxy::new(&url, &bypass)).transpose()?;
        Self::build(ca_file, request_timeout, proxy)
    }

    /// Sends all HTTPS traffic through `proxy`, whatever the environment says.
    pub fn through_proxy(
        ca_file: Option<&Path>,
        request_timeout: Duration,
        proxy: &str,
    ) -> Result<Self, SetupError> {
        Self::build(ca_file, request_timeout, Some(Proxy::new(proxy, "")?))
    }

    fn build(
        ca_file: Option<&Path>,
        request_timeout: Duration,
        proxy: Option<Proxy>,
    ) -> Result<Self, SetupError> {
        let tls = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots(ca_file)?)
            .with_no_client_auth();
        let route = Route { tls, proxy, request_timeout };
        let http = route.client(Some(request_timeout));
        Ok(Self { route: Arc::new(route), http, idle: IDLE })
    }

    /// The same roots and proxy, with no connection in common. A connection belongs to the runtime that
    /// opened it, so work that may run on another must not pick it up.
    pub fn with_own_connections(&self) -> Self {
        Self { http: self.route.client(Some(self.route.request_timeout)), ..self.clone() }
    }

    /// A client that gives up after the request timeout, and neither retries nor follows redirects.
    pub fn http(&self) -> &reqwest::Client {
        &self.http
    }

    /// Like [`Self::http`], with connections of its own and no request timeout.
    pub(crate) fn fresh_http(&self) -> reqwest::Client {
        self.route.client(None)
    }

    /// Like [`Self::http`], for a single request to a server that speaks only HTTP/2.
    pub fn http2(&self) -> reqwest::Client {
        build(self.route.builder("h2").http2_prior_knowledge().timeout(self.route.request_timeout))
    }

    /// Dials with TLS, offering the one `protocol` by ALPN.
    pub(crate) fn connector(&self, protocol: &str) -> HttpsConnector<Dialler> {
        HttpsConnector::from((Dialler(self.route.clone()), self.route.tls_offering(protocol)))
    }

    pub(crate) fn request_timeout(&self) -> Duration {
        self.route.request_timeout
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        self.route.connect_timeout()
    }
}

impl Route {
    /// Well under the request timeout, so that a request that never left is not taken for a lost one.
    fn connect_timeout(&self) -> Duration {
        self.request_timeout / 3
    }

    fn tls_offering(&self, protocol: &str) -> ClientConfig {
        let mut tls = self.tls.clone();
        tls.alpn_protocols = vec![protocol.into()];
        tls
    }

    /// Speaks HTTP/1.1, where giving up on a request closes its connection. Over HTTP/2 reqwest would
    /// go on writing to a dead connection, and would queue unseen at the stream limit.
    fn client(&self, timeout: Option<Duration>) -> reqwest::Client {
        let builder = self.builder("http/1.1").http1_only();
        build(match timeout {
            Some(timeout) => builder.timeout(timeout),
            None => builder,
        })
    }

    fn builder(&self, protocol: &str) -> reqwest::ClientBuilder {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls_offering(protocol))
            .connect_timeout(self.connect_timeout())
            .pool_idle_timeout(IDLE)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_proxy();
        match &self.proxy {
            Some(proxy) => builder.proxy(proxy.reqwest.clone()),
            None => builder,
        }
    }
}

fn build(builder: reqwest::ClientBuilder) -> reqwest::Client {
    builder.build().expect("a client with ready-made TLS has nothing left to fail")
}

impl Proxy {
    fn new(url: &str, bypass: &str) -> Result<Self, SetupError> {
        // The URL may hold a password, so the message does not quote it.
        let unusable = || SetupError("HTTPS_PROXY is not usable; write it as http://host:port".into());
        if url.split_once("://").is_some_and(|(scheme, _)| scheme != "http") {
            return Err(unusable());
        }
        // Both libraries read `.corp` as every host under it, and `*.corp` as a host of that very name.
        let hosts = bypass.split(',').map(str::trim);
        let hosts =
            hosts.map(|host| host.strip_prefix('*').filter(|rest| rest.starts_with('.')).unwrap_or(host));
        let bypass = hosts.collect::<Vec<_>>().join(",");
        let hyper = Matcher::builder().https(url).no(&bypass).build_strict().map_err(|_| unusable())?;
        let reqwest = reqwest::Proxy::https(url).map_err(|_| unusable())?;
        Ok(Self { hyper, reqwest: reqwest.no_proxy(reqwest::NoProxy::from_string(&bypass)) })
    }
}

/// Named outright, because the process may have installed no default.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the workspace's one provider")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn variable(name: &str) -> Option<String> {
    [name, &name.to_lowercase()].into_iter().filter_map(|name| env::var(name).ok()).find(|v| !v.is_empty())
}

fn roots(ca_file: Option<&Path>) -> Result<RootCertStore, SetupError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(path) = ca_file {
        let pem = read_file(path, "ca_file")?;
        let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok);
        if let (0, _) = roots.add_parsable_certificates(certificates) {
            return Err(SetupError::in_file(path, "holds no certificate; set `ca_file` to a PEM file"));
        }
    }
    Ok(roots)
}

/// Opens TCP connections, through a CONNECT tunnel where the proxy applies.
#[derive(Clone)]
pub(crate) struct Dialler(Arc<Route>);

impl Service<Uri> for Dialler {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(self.0.connect_timeout()));
        let proxy = self.0.proxy.as_ref().and_then(|proxy| proxy.hyper.intercept(&target));
        Box::pin(async move {
            let Some(proxy) = proxy else { return Ok(tcp.call(target).await?) };
            let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            if let Some(authorization) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            Ok(tunnel.call(target).await?)
        })
    }
}

/// `error` and what led to it, outermost first.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The outage of failing to reach `peer`, named by its root cause.
pub(crate) fn unreachable(peer: &str, error: &(dyn Error + 'static)) -> Answer {
    let mut cause = causes(error).last().unwrap_or(error).to_string();
    // rustls quotes the current time in some of these, and equal causes must give equal text.
    if cause.contains("peer certificate") {
        cause = "its certificate is not trusted; check `ca_file` and the clock".into();
    }
    Answer::outage(format!("cannot reach {peer}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_a_leading_wildcard() {
        for (bypass, host, is_direct) in [
            ("*.corp", "hooks.corp", true),
            ("a.test, *.corp", "hooks.eu.corp", true),
            ("*.corp", "megacorp", false),
            ("*.corp", "corp.test", false),
            (".corp", "hooks.corp", true),
            ("*", "a.test", true),
        ] {
            let proxy = Proxy::new("http://127.0.0.1:1", bypass).unwrap();
            let target = format!("https://{host}").parse().unwrap();
            assert_eq!(proxy.hyper.intercept(&target).is_none(), is_direct, "{bypass}: {host}");
        }
    }
}
