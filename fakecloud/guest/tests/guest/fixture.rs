use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fakecloud_guest::sample::{Pem, SampleCluster};
use fakecloud_guest::{Guests, Instance};
use reqwest::{Certificate, Client, Identity, Method, RequestBuilder};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpSocket;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

pub const PATIENCE: Duration = Duration::from_secs(120);
pub const NODES: &str = "/api/v1/nodes";
pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
pub const SYSTEM_PODS: &str = "/api/v1/namespaces/kube-system/pods";

pub type Raw = BufReader<tokio_rustls::client::TlsStream<tokio::net::TcpStream>>;

/// A balancer, with bootstrap data and an administrator's client for a cluster behind it.
pub struct Site {
    pub guests: Arc<Guests>,
    pub balancer: &'static str,
    pub port: u16,
    pub sample: SampleCluster,
    pub client: Client,
}

pub fn guests() -> Guests {
    Guests::new(Ipv4Addr::LOCALHOST.into(), "127.0.0.1", None)
}

pub fn instance(id: &str) -> Instance {
    Instance {
        id: id.into(),
        hostname: id.into(),
        provider_id: format!("acme://account/zone-a/{id}"),
        zone: "zone-a".into(),
        instance_type: "small".into(),
        image: "linux".into(),
        private_ip: "10.0.0.7".into(),
        architecture: "amd64".into(),
        cpus: 2,
        memory_mib: 4096,
        disk_gib: 20,
        ..Instance::default()
    }
}

pub fn client(ca: &Pem, user: Option<&Pem>) -> Client {
    let roots = [Certificate::from_pem(ca.certificate.as_bytes()).unwrap()];
    let mut builder = Client::builder()
        .no_proxy()
        .tls_certs_only(roots)
        .timeout(PATIENCE);
    if let Some(Pem { certificate, key }) = user {
        builder =
            builder.identity(Identity::from_pem(format!("{certificate}{key}").as_bytes()).unwrap());
    }
    builder.build().unwrap()
}

impl Site {
    pub fn empty() -> Self {
        Self::on(Arc::new(guests()), "lb-1")
    }

    fn on(guests: Arc<Guests>, balancer: &'static str) -> Self {
        let port = guests.open_balancer(balancer, 0).unwrap();
        let sample = SampleCluster::new("test", &format!("127.0.0.1:{port}"), "v1.34.0").unwrap();
        Self {
            guests,
            balancer,
            port,
            client: client(&sample.ca, Some(&sample.admin)),
            sample,
        }
    }

    /// The Nodes are `cp-1`, `cp-2`, … and `worker-1`, ….
    pub fn with(control_planes: usize, workers: usize) -> Self {
        let site = Self::empty();
        site.boot_registered("cp-1", &site.sample.init());
        (2..=control_planes).for_each(|n| {
            site.boot_registered(&format!("cp-{n}"), &site.sample.join_control_plane())
        });
        (1..=workers).for_each(|n| site.boot(&format!("worker-{n}"), site.sample.join_worker()));
        site
    }

    /// A second cluster in the same cloud. Its Node is `other`.
    pub fn neighbour(&self) -> Self {
        let site = Self::on(self.guests.clone(), "lb-2");
        site.boot_registered("other", &site.sample.init());
        site
    }

    pub fn boot(&self, id: &str, data: impl AsRef<[u8]>) {
        self.guests.boot(instance(id), data.as_ref());
    }

    pub fn boot_registered(&self, id: &str, data: &str) {
        self.boot(id, data);
        self.guests.register(self.balancer, id);
    }

    #[track_caller]
    pub fn assert_last_words(&self, id: &str, expected: &str) {
        let console = self.guests.console(id);
        assert!(
            console.last().is_some_and(|line| line.contains(expected)),
            "no {expected:?} at the end of {console:#?}"
        );
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.port)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url(path))
    }

    pub async fn answers(&self) -> bool {
        // A new client, since a pooled connection may be one that the balancer is just closing.
        client(&self.sample.ca, None)
            .get(self.url("/readyz"))
            .send()
            .await
            .is_ok()
    }

    pub async fn get(&self, path: &str) -> Value {
        send(self.request(Method::GET, path)).await
    }

    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Value {
        send(self.request(method, path).json(body)).await
    }

    /// `kind` is `merge`, `strategic-merge` or `json`.
    pub async fn patch(&self, kind: &str, path: &str, body: &Value) -> Value {
        let request = self
            .request(Method::PATCH, path)
            .header("content-type", format!("application/{kind}-patch+json"));
        send(request.body(body.to_string())).await
    }

    pub async fn names(&self, path: &str) -> Vec<String> {
        let list = self.get(path).await;
        let items = list["items"]
            .as_array()
            .unwrap_or_else(|| panic!("not a list: {list}"));
        items
            .iter()
            .map(|item| item["metadata"]["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Sends the head of an administrator's request, and returns the response's status line and the connection.
    pub async fn raw(&self, request_line: &str, headers: &str) -> (String, Raw) {
        let certificate =
            |pem: &Pem| CertificateDer::from_pem_slice(pem.certificate.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate(&self.sample.ca)).unwrap();
        let key = PrivateKeyDer::from_pem_slice(self.sample.admin.key.as_bytes()).unwrap();
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let config = config
            .with_client_auth_cert(vec![certificate(&self.sample.admin)], key)
            .unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        // So that a client that does not read stalls the server soon.
        socket.set_recv_buffer_size(128 << 10).unwrap();
        let tcp = socket
            .connect((Ipv4Addr::LOCALHOST, self.port).into())
            .await
            .unwrap();
        let tls = TlsConnector::from(Arc::new(config))
            .connect("127.0.0.1".try_into().unwrap(), tcp)
            .await
            .unwrap();
        let mut stream = BufReader::new(tls);
        stream
            .write_all(format!("{request_line} HTTP/1.1\r\nhost: test\r\n{headers}\r\n").as_bytes())
            .await
            .unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(
                stream.read_line(&mut head).await.unwrap(),
                0,
                "closed after {head:?}"
            );
        }
        (head.lines().next().unwrap().to_owned(), stream)
    }
}

pub async fn send(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    let code = response.status();
    let body: Value = response.json().await.unwrap();
    assert!(
        code.is_success() || body["kind"] == "Status" && body["code"] == code.as_u16(),
        "{code} with {body}"
    );
    body
}

pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .expect("it took too long")
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    &object["status"]["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|c| c["type"] == kind)
        .unwrap()["status"]
}

pub async fn eventually(holds: impl AsyncFn() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}
