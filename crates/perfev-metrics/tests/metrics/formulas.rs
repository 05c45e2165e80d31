//! The language of formulas.

use perfev_metrics::Formula;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn value(text: &str) -> f64 {
    let formula: Formula = text
        .parse()
        .unwrap_or_else(|error| panic!("{text}: {error}"));
    formula.evaluate(|name| name.len() as f64)
}

#[test]
fn operators_bind_as_in_perf() {
    for (text, expected) in [
        ("1 + 2 * 3", 7.0),
        ("10 - 4 - 3", 3.0),
        ("24 / 4 / 2", 3.0),
        ("-2 * -3", 6.0),
        ("7.9 % 4", 3.0),
        ("1 + 1 > 1", 1.0),
        ("2 > 1 & 1 > 2 | 3", 1.0),
        ("1 | 1 ^ 1", 1.0),
        ("4 & 2", 1.0),
        ("1 if 0 else 2 if 0 else 3", 3.0),
        ("1 + 1 if 1 < 2 else 5 + 5", 2.0),
        ("min(3, 2) + max(1 if 0 else 4, 2)", 6.0),
        ("d_ratio(5, 0) + d_ratio(6, 4)", 1.5),
        ("1e3 + 2.5E-1 + .25 + 0x10", 1016.5),
        ("2 > = 2 && [1 <= 0 || 1 == 1]", 1.0),
        ("\u{feff} MAX (1,\r\n2, 3)", 3.0),
    ] {
        assert_eq!(value(text), expected, "{text}");
    }
}

#[test]
fn no_value_never_becomes_a_number() {
    for text in [
        "1 / 0",
        "1 % 0",
        "#NA",
        "max(1 / 0, 0)",
        "1 / 0 > 2",
        "1 if 0 / 0 else 2",
    ] {
        assert!(value(text).is_nan(), "{text}");
    }
}

#[test]
fn names_are_read_in_every_dialect() {
    let text = r#"cpu@A.B\,cmask\=1@u + topdown\-fe\-bound - X.1_Y:k * "a/b/" + has_event(c\-t) + #SMT_on"#;
    assert_eq!(
        text.parse::<Formula>().unwrap().names(),
        [
            "cpu/A.B,cmask=1/u",
            "topdown-fe-bound",
            "X.1_Y:k",
            "a/b/",
            "has_event(c-t)",
            "#SMT_on"
        ]
    );
}

#[test]
fn a_mistake_is_shown_with_its_place() {
    for (text, expected) in [
        (
            "",
            "expected a number or a name at character 1 of the formula, but found the end",
        ),
        (
            "a b",
            "expected an operator at character 3 of the formula, but found `b`",
        ),
        ("(a + b", "expected `)` at character 7"),
        ("a if b", "expected `else`"),
        (
            "sqrt(a)",
            "a function such as min, max or d_ratio at character 1",
        ),
        ("'a", "a closing quote"),
        ("a^2", "not a power"),
        ("a ^ 0.5 / b", "not a power"),
        ("a \u{1b}", r"found `\u{1b}`"),
    ] {
        let error = text.parse::<Formula>().unwrap_err();
        assert!(error.reason().contains(expected), "{text}: {error}");
    }
}

#[test]
fn size_and_depth_are_limited() {
    let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(value(&nested(Formula::MAX_DEPTH)), 1.0);
    for text in [
        nested(Formula::MAX_DEPTH + 1),
        "-".repeat(60_000),
        "1+".repeat(30_000) + "1",
        "1|1^1&1<1+1*(".repeat(4000),
        "min(".repeat(15_000),
        "1 if 1 else ".repeat(5000),
    ] {
        assert!(
            text.parse::<Formula>()
                .unwrap_err()
                .reason()
                .contains("more than 200 deep")
        );
    }
    let long = "a".repeat(Formula::MAX_TEXT + 1).parse::<Formula>();
    assert!(long.unwrap_err().reason().contains("longer than"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_sum_of_products_needs_no_brackets(terms in prop::collection::vec((any::<bool>(), 1..99i32, 1..99i32), 1..9)) {
        let (mut text, mut sum) = ("0".to_owned(), 0);
        for (is_added, a, b) in terms {
            text += &format!("{}{a}*{b}", if is_added { '+' } else { '-' });
            sum += if is_added { a * b } else { -a * b };
        }
        prop_assert_eq!(value(&text), f64::from(sum));
    }

    #[test]
    fn any_text_parses_or_is_refused(text in r#"([-+*/%()@\\#"',=<>&|. aé1e]|if|else|min){0,24}"#) {
        if let Ok(formula) = text.parse::<Formula>() {
            prop_assert_eq!(formula.to_string().parse::<Formula>().unwrap().names().len(), formula.names().len());
        }
    }
}
