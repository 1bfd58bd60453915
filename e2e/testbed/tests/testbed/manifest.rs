use capi_testbed::manifest::{self, MAX_BYTES, Variables};
use serde_json::{Value, json};

fn values(bytes: impl AsRef<[u8]>, variables: &Variables) -> Vec<Value> {
    manifest::parse("f", bytes, variables)
        .unwrap()
        .into_iter()
        .map(|found| found.value)
        .collect()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    manifest::parse("f", bytes, &Variables::strict())
        .unwrap_err()
        .to_string()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_objects() {
    let plain = "kind: A\ntext: |\n  é\n  b\n---\nkind: B\n";
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let (a, b) = (json!({"kind": "A", "text": "é\nb\n"}), json!({"kind": "B"}));
    for saved in [
        plain.into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        plain.replace("---\n", "---\n\u{feff}").into(),
        format!("---\n# nothing\n---\n{plain}---\n...\n").into(),
        utf16(&format!("\u{feff}{plain}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{plain}"), u16::to_be_bytes),
        format!("{:#}", json!({"kind": "List", "items": [a, b]}))
            .replace("  ", "\t")
            .into(),
        json!([a, {"kind": "BList", "items": [b]}])
            .to_string()
            .into(),
        format!("{a:#}\n{b}\n").into(),
    ] {
        let found = values(&saved, &Variables::strict());
        assert_eq!(
            found,
            [a.clone(), b.clone()],
            "{}",
            String::from_utf8_lossy(&saved)
        );
    }
}

#[test]
fn text_in_another_encoding_is_refused_with_the_fix() {
    for saved in [
        &b"a\0:\0 \x001\0"[..],
        b"\0a\0:\0 \x001",
        b"\xff\xfea\0:\0 \x001",
        b"\xff\xfe\0\0a\0\0\0",
        b"a: caf\xe9",
    ] {
        let error = error(saved);
        assert!(
            error.starts_with("f:1: ") && error.contains("save it as UTF-8"),
            "{error}"
        );
    }
}

#[test]
fn keys_and_numbers_that_json_cannot_hold_stay_as_they_were_written() {
    let text = "é: &c 1234e567\nb: [*c, .Inf]\non: 1\nnull: 2\n010: 3\nd: 4\nd: 5\n";
    let expected =
        json!({"é": "1234e567", "b": ["1234e567", ".Inf"], "on": 1, "null": 2, "010": 3, "d": 5});
    assert_eq!(values(text, &Variables::strict()), [expected]);
}

#[test]
fn a_file_at_the_limit_of_depth_is_read() {
    let text = "{a: ".repeat(128) + "1" + &"}".repeat(128);
    let found = values(text, &Variables::strict());
    assert_eq!(found[0].pointer(&"/a".repeat(128)), Some(&json!(1)));
}

#[test]
fn scalars_and_merges_mean_what_they_mean_to_kubectl() {
    let text = "a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}\nc: [yes, 'no', 0644, 0x10, -1.5, 1.2.3, ~, !!str 1, .inf, =]";
    let c = json!([true, "no", 420, 16, -1.5, "1.2.3", null, "1", ".inf", "="]);
    assert_eq!(
        values(text, &Variables::strict()),
        [json!({"a": {"p": 1, "q": 2}, "b": {"p": 1, "q": 3}, "c": c})]
    );
}

#[test]
fn objects_and_fields_know_their_lines_even_after_a_value_of_many_lines() {
    let text = "a: \"${LONG}\"\n---\nkind: List\nitems:\n- kind: A\n- kind: B\n  spec:\n    list:\n    - x\n    - z\n";
    let found = manifest::parse("f", text, &Variables::strict().set("LONG", "1\n 2\n 3")).unwrap();
    assert_eq!(
        found.iter().map(|object| object.line).collect::<Vec<_>>(),
        [1, 5, 6]
    );
    assert_eq!(found[2].line_of("/spec/list/1"), 10);
    assert_eq!(found[2].line_of("/spec/absent/deeper"), 7);
}

#[test]
fn variables_are_filled_in_as_clusterctl_does() {
    let variables = Variables::strict().set("SET", "arn:v").set("EMPTY", "");
    for (written, expected) in [
        ("${SET} ${ SET } ${SET^^}", "arn:v arn:v ARN:V"),
        (
            "${SET:=d} ${UNSET:=:8443} ${EMPTY:-d} ${UNSET=d}",
            "arn:v :8443 d d",
        ),
        ("${UNSET:=${ALSO:=${SET}}}", "arn:v"),
        ("$${SET} $$ $SET $(SET) ^a$", "${SET} $ $SET $(SET) ^a$"),
        (
            "${SET/#arn/role: arn}${UNSET/#arn/role: arn}",
            "role: arn:v",
        ),
    ] {
        assert_eq!(
            values(format!("a: '{written}'"), &variables),
            [json!({"a": expected})]
        );
    }
}

#[test]
fn missing_variables_are_all_named_unless_lenient_or_verbatim() {
    let text = "a: 1\nb: [${B}]\nc: ${A}\n";
    assert!(
        error(text).starts_with("f:2: no value for A, B;"),
        "{}",
        error(text)
    );
    assert_eq!(
        values(text, &Variables::lenient()),
        [json!({"a": 1, "b": ["$B"], "c": "$A"})]
    );
    assert_eq!(
        values("a: ${x.y} ${", &Variables::lenient()),
        [json!({"a": "${x.y} ${"})]
    );
    assert_eq!(
        values("a: $$${A}", &Variables::verbatim()),
        [json!({"a": "$$${A}"})]
    );
}

#[test]
fn errors_give_the_line_and_never_the_content() {
    for broken in [
        "token: \"hunter2\\q\"",
        "token: hunter2: x",
        "token: *hunter2",
        "token: ${hunter2!}",
        "t: hunter2\0",
        "token: !!int hunter2",
        "token: {{ hunter2 }}",
        "<<: hunter2",
        "token: &hunter2 [*hunter2]",
    ] {
        let error = error(format!("kind: Secret\nstringData:\n  {broken}\n"));
        assert!(
            error.starts_with("f:3: ") && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert_eq!(
        error(b"a: 1\nb: \xe9\n"),
        "f:2: not UTF-8 text; save it as UTF-8"
    );
    assert!(error("a:\u{a0}1\nb: 2\n").contains("no-break space"));
    assert!(error("a: {{ .Values.a }}").contains("unrendered {{ template }}"));
    assert!(error("a: 1\n---\nhunter2").starts_with("f:3: expected an object"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    let mut tower = bomb.clone();
    for level in 1..200 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1);
        tower += &format!("a{level}: &a{level} [*a{}]\n", level - 1);
    }
    assert!(error(bomb).contains("aliases expand past the limit"));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(70));
    assert!(error(long).contains("aliases expand past the limit"));
    assert!(error(tower).contains("nested deeper"));
    assert!(error("[".repeat(200) + &"]".repeat(200)).contains("nested deeper"));
    let endless =
        manifest::read_from("f", std::io::repeat(b'a'), &Variables::strict()).unwrap_err();
    assert!(endless.cause.contains(&format!("{} MiB", MAX_BYTES >> 20)));
}

#[test]
fn a_file_of_thousands_of_documents_is_read() {
    assert_eq!(
        values("kind: A\n---\n".repeat(3000), &Variables::strict()).len(),
        3000
    );
}

#[test]
fn a_folder_is_read_in_order_without_other_files() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    for (name, text) in [
        ("c.JSON", r#"{"kind":"C"}"#),
        ("b/x.yml", "kind: B"),
        ("README.md", "hi"),
        ("._a.yaml", "\0"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let found = manifest::read(folder.path(), &Variables::strict()).unwrap();
    assert_eq!(
        found.iter().map(|object| object.kind()).collect::<Vec<_>>(),
        ["B", "C"]
    );
}
