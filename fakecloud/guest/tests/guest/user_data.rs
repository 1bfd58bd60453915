use std::io::Write;

use base64::prelude::*;
use fakecloud_guest::sample::Pem;
use flate2::{Compression, write::GzEncoder};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, PKCS_RSA_SHA256};
use serde_json::json;

use crate::fixture::{NODES, SYSTEM_PODS, Site, client};

fn gzip(data: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// As Cluster API makes them: RSA, with serial number 0 and a PKCS #1 key.
fn rsa_authority() -> Pem {
    const PKCS8_HEADER_BYTES: usize = 26;
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap();
    let mut params = CertificateParams::default();
    (params.is_ca, params.serial_number) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), Some(0.into()));
    let pkcs1 = BASE64_STANDARD.encode(&key.serialized_der()[PKCS8_HEADER_BYTES..]);
    let label = "RSA PRIVATE KEY";
    let pem = format!("-----BEGIN {label}-----\n{pkcs1}\n-----END {label}-----\n");
    Pem {
        certificate: params.self_signed(&key).unwrap().pem(),
        key: pem,
    }
}

#[test]
fn issued_keys_are_p256_whatever_key_the_ca_has() {
    let issued = rsa_authority().client("admin", "system:masters").unwrap();
    let key = KeyPair::from_pem(&issued.key).unwrap();
    assert_eq!(key.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
}

#[tokio::test]
async fn init_honours_templates_encodings_rsa_and_kubeadms_settings() {
    let mut site = Site::empty();
    let ca = rsa_authority();
    site.client = client(
        &ca,
        Some(&ca.client("admin", "kubeadm:cluster-admins").unwrap()),
    );
    let (certificate, key) = (
        BASE64_STANDARD.encode(&ca.certificate),
        BASE64_STANDARD.encode(gzip(&ca.key)),
    );
    let port = site.port;
    let data = format!(
        r#"## template: jinja
#cloud-config
write_files:
- {{path: /pki/ca.crt, encoding: base64, content: "{certificate}"}}
- {{path: /pki/ca.key, encoding: gzip+base64, content: "{key}"}}
- path: /run/kubeadm.yaml
  content: |
    ---
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: ClusterConfiguration
    certificatesDir: /pki/
    controlPlaneEndpoint: 127.0.0.1:{port}
    kubernetesVersion: v1.30.1
    etcd: {{external: {{endpoints: ["https://etcd.example:2379"]}} }}
    apiServer: {{extraArgs: {{profiling: "false", v: "2"}} }}
    ---
- path: /run/kubeadm.yaml
  append: true
  content: |
    kind: InitConfiguration
    nodeRegistration:
      name: '{{{{ ds.meta_data.local_hostname }}}}.{{{{ v1["availability_zone"] }}}}'
      taints: []
      kubeletExtraArgs: {{node-labels: "a=1,b=2"}}
runcmd:
- kubeadm init phase preflight
- [/usr/bin/kubeadm, init, --config=/run/kubeadm.yaml]
"#
    );
    site.boot_registered("cp", &data);
    site.assert_last_words("cp", "Node cp.zone-a is ready");

    let node = site.get(&format!("{NODES}/cp.zone-a")).await;
    assert_eq!(
        json!([node["spec"]["taints"], node["metadata"]["labels"]["b"]]),
        json!([null, "2"])
    );
    assert_eq!(
        site.names(SYSTEM_PODS).await.len(),
        3,
        "external etcd has no Pod"
    );
    let map = site
        .get("/api/v1/namespaces/kube-system/configmaps/kubeadm-config")
        .await;
    let stored: serde_json::Value =
        serde_saphyr::from_str(map["data"]["ClusterConfiguration"].as_str().unwrap()).unwrap();
    assert_eq!(
        stored["apiServer"]["extraArgs"],
        json!({"profiling": "false", "v": "2"})
    );
}

#[tokio::test]
async fn data_works_gzipped_and_as_editors_save_it() {
    let site = Site::with(1, 0);
    let data = site.sample.join_control_plane();
    let forms = [
        gzip(&data),
        format!("\u{feff}{data}").into(),
        format!("\u{feff}{data}")
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect(),
        data.replace('\n', "\r\n").into(),
        format!("\n\n{data}---\n").into(),
        data.replace("#cloud-config\n", "#cloud-config\n---\n")
            .into(),
        data.replace(&site.sample.token, &format!("{}\\n", site.sample.token))
            .into(),
    ];
    for (number, form) in forms.iter().enumerate() {
        site.boot(&format!("i-{number}"), form);
        site.assert_last_words(&format!("i-{number}"), "is ready");
    }
}

#[tokio::test]
async fn data_that_is_not_kubeadms_boots_a_plain_machine() {
    let site = Site::empty();
    let forms: [&[u8]; 5] = [
        b"",
        b"#cloud-config",
        b"#cloud-config\nruncmd: [kubeadm version]",
        b"#!/bin/sh\necho hello",
        b"\xff\x00\xfe",
    ];
    for (number, form) in forms.iter().enumerate() {
        site.boot(&format!("i-{number}"), form);
        site.assert_last_words(&format!("i-{number}"), "plain machine");
    }
}

#[tokio::test]
async fn bad_data_is_named_on_the_console_and_never_quoted() {
    let site = Site::with(1, 0);
    let (sample, init, join) = (&site.sample, site.sample.init(), site.sample.join_worker());
    let key_line = |pem: &Pem| pem.key.lines().nth(1).unwrap().to_owned();
    let swapped_keys = init
        .replace("pki/ca.key", "x")
        .replace("pki/etcd/ca.key", "pki/ca.key");
    let nested = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect::<String>();
    let repeated = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(90));
    let cases: Vec<(Vec<u8>, &str)> = vec![
        (
            format!("{join}\t{}: [", sample.token).into(),
            "the cloud-config is not valid YAML",
        ),
        (
            join.replace("\"token\":", "\"token\"").into(),
            "kubeadm.yaml is not valid YAML",
        ),
        ([init.as_bytes(), b"# caf\xe9"].concat(), "save it as UTF-8"),
        ("#cloud-config\n- a".into(), "not a YAML mapping"),
        (BASE64_STANDARD.encode(&init).into(), "encode it once"),
        (BASE64_STANDARD.encode(gzip(&init)).into(), "encode it once"),
        (gzip(&init)[..100].into(), "damaged gzip"),
        (gzip(vec![b'#'; 8 << 20]), "larger than 1 MiB"),
        (
            format!("{init}#{}", "x".repeat(1 << 20)).into(),
            "larger than 1 MiB",
        ),
        (
            format!("#cloud-config\na0: &a0 x\n{nested}").into(),
            "too complex",
        ),
        (format!("#cloud-config\n{repeated}").into(), "too complex"),
        (
            format!("#cloud-config\na: {}", "[".repeat(100_000)).into(),
            "too complex",
        ),
        (
            init.replace("#cloud-config", "").into(),
            "does not start with #cloud-config",
        ),
        (r#"{"ignition": {}}"#.into(), "Ignition"),
        (
            init.replace("pki/ca.key", "pki/other").into(),
            "write_files has no /etc/kubernetes/pki/ca.key",
        ),
        (
            init.replace(&key_line(&sample.ca), "AAAA").into(),
            "the key is not RSA",
        ),
        (swapped_keys.into(), "does not belong to the certificate"),
        (
            init.replace("controlPlaneEndpoint", "endpoint").into(),
            "controlPlaneEndpoint is missing",
        ),
        (
            init.replace("127.0.0.1:", "https://127.0.0.1:").into(),
            "is not HOST:PORT",
        ),
        (
            init.replace("\"0s\"", "\"soon\"").into(),
            "ttl is not a duration",
        ),
        (join.replace(" --config ", " ").into(), "without --config"),
        (
            join.replace(
                "\"kind\"",
                "\"nodeRegistration\": {\"name\": \"a\\e[2J\"}, \"kind\"",
            )
            .into(),
            "DNS name: a [2J",
        ),
    ];
    for (number, (data, reason)) in cases.iter().enumerate() {
        let id = format!("i-{number}");
        site.boot(&id, data);
        site.assert_last_words(&id, reason);
        let console = site.guests.console(&id).concat();
        assert!(
            !console.contains(&sample.token[7..]) && !console.contains(&key_line(&sample.ca)),
            "{console}"
        );
    }
    assert_eq!(site.names(NODES).await, ["cp-1"]);
}
