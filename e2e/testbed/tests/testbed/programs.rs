use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use capi_testbed::{Archive, Programs, Sources};
use sha2::{Digest, Sha512};

/// Serves an archive laid out as envtest's, and counts the downloads.
fn mock_archive() -> (Archive, Arc<AtomicUsize>) {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        Default::default(),
    ));
    for name in ["etcd", "kube-apiserver", "kubectl"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        header.set_mode(0o755);
        tar.append_data(
            &mut header,
            format!("controller-tools/envtest/{name}"),
            name.as_bytes(),
        )
        .unwrap();
    }
    let bytes = tar.into_inner().unwrap().finish().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/envtest.tar.gz", listener.local_addr().unwrap());
    let (archive, downloads) = (
        Archive {
            url,
            sha512: format!("{:x}", Sha512::digest(&bytes)),
        },
        Arc::new(AtomicUsize::new(0)),
    );
    let count = downloads.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            count.fetch_add(1, Ordering::SeqCst);
            write!(
                stream,
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n",
                bytes.len()
            )
            .unwrap();
            stream.write_all(&bytes).unwrap();
        }
    });
    (archive, downloads)
}

fn sources(cache: &Path, archive: Archive) -> Sources {
    Sources {
        assets: None,
        cache: cache.join("cache"),
        conda: None,
        archive: Some(archive),
    }
}

#[tokio::test]
async fn installers_that_race_download_the_archive_once() {
    let (folder, (archive, downloads)) = (tempfile::tempdir().unwrap(), mock_archive());
    let sources = sources(folder.path(), archive);
    for programs in futures::future::try_join_all([(); 3].map(|()| Programs::find(&sources)))
        .await
        .unwrap()
    {
        assert_eq!(
            std::fs::read_to_string(&programs.api_server).unwrap(),
            "kube-apiserver"
        );
        assert_ne!(
            programs.etcd.metadata().unwrap().permissions().mode() & 0o100,
            0
        );
        assert!(programs.kubectl.is_some() && programs.controller_manager.is_none());
    }
    assert_eq!(downloads.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn an_archive_with_the_wrong_checksum_is_not_unpacked_and_the_error_says_what_to_install() {
    let (folder, (archive, _)) = (tempfile::tempdir().unwrap(), mock_archive());
    let sources = sources(
        folder.path(),
        Archive {
            sha512: "0".repeat(128),
            ..archive.clone()
        },
    );
    let error = Programs::find(&sources).await.unwrap_err().to_string();
    for expected in [
        &archive.sha512,
        "KUBEBUILDER_ASSETS",
        "micromamba",
        "kubernetes-server",
    ] {
        assert!(error.contains(expected), "{error}");
    }
    let left: Vec<_> = sources
        .cache
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(left, ["lock"]);
}

#[tokio::test]
async fn a_conda_that_fails_gives_way_to_the_archive() {
    let (folder, (archive, _)) = (tempfile::tempdir().unwrap(), mock_archive());
    let programs = Programs::find(&Sources {
        conda: Some("false".into()),
        ..sources(folder.path(), archive)
    })
    .await;
    assert_eq!(
        std::fs::read_to_string(programs.unwrap().etcd).unwrap(),
        "etcd"
    );
}

#[tokio::test]
async fn wrong_assets_are_an_error_and_not_a_download() {
    let (folder, (archive, downloads)) = (tempfile::tempdir().unwrap(), mock_archive());
    let sources = Sources {
        assets: Some(folder.path().into()),
        ..sources(folder.path(), archive)
    };
    let error = format!("{:#}", Programs::find(&sources).await.unwrap_err());
    assert!(
        error.contains("KUBEBUILDER_ASSETS") && error.ends_with("has no etcd"),
        "{error}"
    );
    assert_eq!(downloads.load(Ordering::SeqCst), 0);
}
