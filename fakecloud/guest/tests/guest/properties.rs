//! Seeded properties of the parsers that are our own.

use std::collections::BTreeMap;

use bytes::BytesMut;
use fakecloud_guest::Selector;
use fakecloud_guest::spdy::{Frame, FrameReader, FrameWriter};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::codec::{Decoder, Encoder};

use crate::fixture::{MAPS, NODES, Site, condition, send};

fn check<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let config = Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

fn site_with_runtime() -> (Site, Runtime) {
    let runtime = Runtime::new().unwrap();
    (runtime.block_on(async { Site::with(1, 1) }), runtime)
}

type Damage = Vec<(Index, usize, Vec<u8>)>;

/// A few places where some bytes give way to others.
fn damage() -> impl Strategy<Value = Damage> {
    let byte = prop_oneof![any::<u8>(), select(&b"{}[]:-\"'\n &*|"[..])];
    vec((any::<Index>(), 0..4usize, vec(byte, 0..4)), 1..4)
}

fn damaged(mut bytes: Vec<u8>, damage: Damage) -> Vec<u8> {
    for (place, length, replacement) in damage {
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + length), replacement);
    }
    bytes
}

fn frames() -> impl Strategy<Value = Vec<Frame>> {
    let stream = || 1..0x8000_0000u32;
    let frame = prop_oneof![
        (stream(), btree_map("[a-z]{1,12}", ".{0,30}", 0..4))
            .prop_map(|(stream, headers)| Frame::Open { stream, headers }),
        (stream(), vec(any::<u8>(), 0..40), any::<bool>()).prop_map(|(stream, data, last)| {
            Frame::Data {
                stream,
                data: data.into(),
                last,
            }
        }),
        stream().prop_map(|stream| Frame::Accept { stream }),
        stream().prop_map(|stream| Frame::Reset { stream }),
        any::<u32>().prop_map(Frame::Ping),
        Just(Frame::GoAway),
    ];
    vec(frame, 0..8)
}

fn encode(frames: &[Frame]) -> Vec<u8> {
    let (mut writer, mut bytes) = (FrameWriter::default(), BytesMut::new());
    frames
        .iter()
        .for_each(|frame| writer.encode(frame.clone(), &mut bytes).unwrap());
    bytes.into()
}

/// The frames up to the first error, and whether there was one.
fn decode(bytes: &[u8], chunk: usize) -> (Vec<Frame>, bool) {
    let (mut reader, mut buffer, mut frames) =
        (FrameReader::default(), BytesMut::new(), Vec::new());
    for chunk in bytes.chunks(chunk) {
        buffer.extend(chunk);
        while let Some(frame) = reader.decode(&mut buffer).transpose() {
            let Ok(frame) = frame else {
                return (frames, true);
            };
            frames.push(frame);
        }
    }
    (frames, false)
}

#[test]
fn spdy_frames_survive_the_wire_however_it_is_cut() {
    check((frames(), 1..50usize), |(frames, chunk)| {
        assert_eq!(decode(&encode(&frames), chunk), (frames, false))
    });
}

#[test]
fn damaged_spdy_reads_the_same_however_it_is_cut() {
    check(
        (frames(), damage(), 1..50usize),
        |(frames, damage, chunk)| {
            let bytes = damaged(encode(&frames), damage);
            assert_eq!(decode(&bytes, chunk), decode(&bytes, usize::MAX));
        },
    );
}

#[test]
fn spdy_headers_that_inflate_past_the_limit_are_an_error() {
    let bytes = encode(&[Frame::Open {
        stream: 1,
        headers: [("a".into(), "a".repeat(1 << 20))].into(),
    }]);
    assert_eq!(decode(&bytes, usize::MAX), (vec![], true));
}

#[test]
fn a_label_selector_means_all_of_its_terms() {
    let terms = vec((0..7, "[ab]", "[xy]?", "[xy]", " ?"), 0..4);
    check(
        (terms, btree_map("[ab]", "[xy]?", 0..3)),
        |(terms, labels): (_, BTreeMap<String, String>)| {
            let meaning = |(form, key, one, other, gap): (i32, String, String, String, String)| {
                let actual = labels.get(&key);
                let (equal, either) = (
                    actual == Some(&one),
                    actual == Some(&one) || actual == Some(&other),
                );
                match form {
                    0 => (key, actual.is_some()),
                    1 => (format!("!{gap}{key}"), actual.is_none()),
                    2 => (format!("{key}{gap}={gap}{one}"), equal),
                    3 => (format!("{gap}{key}=={one}"), equal),
                    4 => (format!("{key}{gap}!={one}"), !equal),
                    5 => (format!("{key} in{gap}({one},{gap}{other})"), either),
                    _ => (format!("{key} notin ({gap}{other},{one}){gap}"), !either),
                }
            };
            let (texts, truths): (Vec<_>, Vec<_>) = terms.into_iter().map(meaning).unzip();
            let selector = Selector::parse(&texts.join(","), "").unwrap();
            assert_eq!(
                selector.matches(&json!({"metadata": {"labels": labels}})),
                !truths.contains(&false),
                "{texts:?}"
            );
        },
    );
}

#[test]
fn only_blank_text_selects_everything() {
    check("([a=!,() é.]|in|notin){0,8}", |text: String| {
        for parsed in [Selector::parse(&text, ""), Selector::parse("", &text)] {
            assert_eq!(
                parsed.is_ok_and(|parsed| parsed.selects_all()),
                text.trim_matches([' ', ',']).is_empty()
            );
        }
    });
}

#[test]
fn damaged_user_data_always_gets_a_verdict_that_keeps_the_token_secret() {
    let (site, _runtime) = site_with_runtime();
    let sample = &site.sample;
    let forms = [
        sample.init(),
        sample.join_control_plane(),
        format!("## template: jinja\n{}#{{{{ a }}}}", sample.join_worker()),
    ];
    check((0..forms.len(), damage()), |(form, damage)| {
        site.boot("i", damaged(forms[form].clone().into(), damage));
        let console = site.guests.console("i");
        site.guests.forget("i");
        let verdicts = ["is ready", "no Node", "plain machine"];
        assert!(
            verdicts
                .iter()
                .any(|verdict| console.last().unwrap().contains(verdict)),
            "{console:?}"
        );
        assert!(
            !console.concat().contains(&sample.token[7..]),
            "{console:?}"
        );
    });
}

fn values() -> impl Strategy<Value = Value> {
    let words = [
        "metadata",
        "labels",
        "finalizers",
        "spec",
        "taints",
        "status",
        "conditions",
        "type",
        "$patch",
        "$retainKeys",
    ];
    let leaf = select(vec![
        json!(null),
        json!(1),
        json!("delete"),
        json!("replace"),
        json!("Ready"),
    ]);
    leaf.prop_recursive(4, 24, 3, move |inner| {
        let fields = vec((select(words.to_vec()), inner.clone()), 0..4);
        prop_oneof![1 => vec(inner, 0..3).prop_map(Value::from), 3 => fields.prop_map(Value::from_iter)]
    })
}

#[test]
fn any_patch_is_applied_or_refused_and_the_kubelet_goes_on() {
    let (site, runtime) = site_with_runtime();
    let path = format!("{NODES}/worker-1");
    check(
        (
            select(vec!["merge", "strategic-merge"]),
            select(vec!["", "/status"]),
            values(),
        ),
        |(kind, part, patch)| {
            runtime.block_on(async {
                let before = site.get(&path).await;
                let answer = site.patch(kind, &format!("{path}{part}"), &patch).await;
                assert_eq!(
                    site.get(&path).await,
                    if answer["kind"] == "Status" {
                        before
                    } else {
                        answer
                    }
                );
                site.guests.stop("worker-1");
                site.guests.start("worker-1");
                assert_eq!(condition(&site.get(&path).await, "Ready"), "True");
            });
        },
    );
}

#[test]
fn damaged_protobuf_is_a_config_map_or_a_client_error() {
    const CONFIG_MAP: &[u8] =
        b"k8s\0\x0a\x0f\x0a\x02v1\x12\x09ConfigMap\x12\x0d\x0a\x03\x0a\x01a\x12\x06\x0a\x01k\x12\x01v";
    let (site, runtime) = site_with_runtime();
    let create = |body: Vec<u8>| {
        let request = site
            .request(Method::POST, &format!("{MAPS}?dryRun=All"))
            .body(body);
        runtime.block_on(send(
            request.header("content-type", "application/vnd.kubernetes.protobuf"),
        ))
    };
    assert_eq!(create(CONFIG_MAP.into())["data"], json!({"k": "v"}));
    check(damage(), |damage| {
        let answer = create(damaged(CONFIG_MAP.into(), damage));
        assert!(
            answer["kind"] == "ConfigMap" || (400..500).contains(&answer["code"].as_u64().unwrap()),
            "{answer}"
        );
    });
}
