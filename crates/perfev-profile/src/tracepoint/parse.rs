//! The C expressions of a `print fmt`.

use super::evaluate::{Integer, Type};

/// Of an expression's tree, so that nothing that walks it can run out of stack.
const MAX_DEPTH: usize = 100;
/// Longer ones first.
const SIGNS: [&str; 32] = [
    "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "(", ")", "[", "]", "{", "}", ",", "?",
    ":", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", ";", "=",
];
/// From the loosest binding.
const BINARY: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    Text(String),
    Number(Integer),
    Word(&'a str),
    Sign(&'static str),
}

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Text(String),
    Number(Integer),
    Field(String),
    /// A constant or variable of the kernel's; in a helper's arguments, a field.
    Word(String),
    Index(Box<[Self; 2]>),
    Cast(Option<Type>, Box<Self>),
    Unary(&'static str, Box<Self>),
    Binary(&'static str, Box<[Self; 2]>),
    Choice(Box<[Self; 3]>),
    Call(String, Vec<Self>),
    List(Vec<Self>),
}

pub(super) fn tokens(mut text: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else {
            return Some(tokens);
        };
        if let '"' | '\'' = first {
            let quoted;
            (quoted, text) = unquote(&text[1..], first)?;
            match (first, tokens.last_mut()) {
                ('\'', _) => {
                    tokens.push(Token::Number(Type::INT.of(quoted.bytes().next()?.into())))
                }
                (_, Some(Token::Text(earlier))) => *earlier += &quoted,
                _ => tokens.push(Token::Text(quoted)),
            }
        } else if let Some(sign) = SIGNS.iter().find(|sign| text.starts_with(**sign)) {
            text = &text[sign.len()..];
            tokens.push(Token::Sign(sign));
        } else {
            let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let word;
            (word, text) = text.split_at(end.unwrap_or(text.len()).max(first.len_utf8()));
            tokens.push(number(word).map_or(Token::Word(word), Token::Number));
        }
    }
}

fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut plain, mut rest) = (String::new(), text.chars());
    loop {
        plain.push(match rest.next()? {
            c if c == quote => return Some((plain, rest.as_str())),
            '\\' => match rest.next()? {
                'n' => '\n',
                't' => ' ',
                '0' => '\0',
                other => other,
            },
            c => c,
        });
    }
}

fn number(word: &str) -> Option<Integer> {
    let word = word.to_ascii_lowercase();
    let digits = word.trim_end_matches(['u', 'l']);
    let value = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let value = value.ok()?;
    let bits = if word.contains('l') || value > u32::MAX.into() {
        64
    } else {
        32
    };
    let is_signed = !word.contains('u') && value >> (bits - 1) == 0;
    Some(Type { bits, is_signed }.of(value.into()))
}

/// Parts tokens at the commas that are outside brackets.
pub(super) fn arguments<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    let mut depth = 0_isize;
    tokens.split(move |token| {
        depth += isize::from(matches!(token, Token::Sign("(" | "[" | "{")));
        depth -= isize::from(matches!(token, Token::Sign(")" | "]" | "}")));
        depth == 0 && *token == Token::Sign(",")
    })
}

pub(super) fn expression(tokens: &[Token<'_>]) -> Option<Expression> {
    let mut parser = Parser(tokens);
    let (expression, _) = parser.choice(0)?;
    parser.0.is_empty().then_some(expression)
}

/// The tokens that are left. Each method takes how deeply it is nested, and gives an expression
/// with the height of its tree.
struct Parser<'t, 'a>(&'t [Token<'a>]);

type Parsed = Option<(Expression, usize)>;

fn above(expression: Expression, height: usize) -> Parsed {
    (height < MAX_DEPTH).then_some((expression, height + 1))
}

impl Parser<'_, '_> {
    fn take(&mut self, sign: &'static str) -> Option<()> {
        self.0 = self.0.strip_prefix(&[Token::Sign(sign)])?;
        Some(())
    }

    fn choice(&mut self, nesting: usize) -> Parsed {
        let (condition, first) = self.binary(0, nesting)?;
        if self.take("?").is_none() {
            return Some((condition, first));
        }
        let (then, second) = self.choice(nesting + 1)?;
        self.take(":")?;
        let (otherwise, third) = self.choice(nesting + 1)?;
        let parts = Box::new([condition, then, otherwise]);
        above(Expression::Choice(parts), first.max(second).max(third))
    }

    fn binary(&mut self, loosest: usize, nesting: usize) -> Parsed {
        let (mut left, mut height) = self.unary(nesting)?;
        while let [Token::Sign(sign), rest @ ..] = self.0
            && let Some(level) = BINARY.iter().position(|signs| signs.contains(sign))
            && level >= loosest
        {
            self.0 = rest;
            let (right, other) = self.binary(level + 1, nesting + 1)?;
            (left, height) = match (left, right) {
                // Masks are written as long chains of constants.
                (Expression::Number(a), Expression::Number(b)) => {
                    (Expression::Number(a.apply(sign, b)?), 0)
                }
                (a, b) => above(
                    Expression::Binary(sign, Box::new([a, b])),
                    height.max(other),
                )?,
            };
        }
        Some((left, height))
    }

    fn unary(&mut self, nesting: usize) -> Parsed {
        if nesting > MAX_DEPTH {
            return None;
        }
        if let Some(to) = self.cast() {
            return match (self.unary(nesting + 1)?, to) {
                ((Expression::Number(value), _), _) => {
                    Some((Expression::Number(value.cast(to)), 0))
                }
                ((inner, height), _) => above(Expression::Cast(to, Box::new(inner)), height),
            };
        }
        if let [Token::Sign(sign @ ("-" | "+" | "~" | "!" | "&")), rest @ ..] = self.0 {
            self.0 = rest;
            let (inner, height) = self.unary(nesting + 1)?;
            return above(Expression::Unary(sign, Box::new(inner)), height);
        }
        let (mut value, mut height) = self.operand(nesting)?;
        while self.take("[").is_some() {
            let (index, other) = self.choice(nesting + 1)?;
            self.take("]")?;
            (value, height) = above(
                Expression::Index(Box::new([value, index])),
                height.max(other),
            )?;
        }
        Some((value, height))
    }

    /// Takes `(type)`. The inner value is `None` for a type of unknown size.
    fn cast(&mut self) -> Option<Option<Type>> {
        let rest = self.0.strip_prefix(&[Token::Sign("(")])?;
        let is_part = |token: &&Token<'_>| matches!(token, Token::Word(_) | Token::Sign("*"));
        let (parts, rest) = rest.split_at(rest.iter().take_while(is_part).count());
        let rest = rest.strip_prefix(&[Token::Sign(")")])?;
        let words = parts.iter().map(|part| match part {
            Token::Word(word) => *word,
            _ => "*",
        });
        let to = Type::named(&words.collect::<Vec<_>>())?;
        self.0 = rest;
        Some(to)
    }

    fn operand(&mut self, nesting: usize) -> Parsed {
        let (leaf, rest) = match self.0 {
            [
                Token::Word("REC"),
                Token::Sign("->"),
                Token::Word(field),
                rest @ ..,
            ]
            | [
                Token::Sign("("),
                Token::Word("REC"),
                Token::Sign(")"),
                Token::Sign("->"),
                Token::Word(field),
                rest @ ..,
            ] => (Expression::Field((*field).to_owned()), rest),
            [Token::Word(name), Token::Sign("("), rest @ ..] => {
                self.0 = rest;
                let (items, height) = self.items(")", nesting)?;
                return above(Expression::Call((*name).to_owned(), items), height);
            }
            [Token::Sign("{"), rest @ ..] => {
                self.0 = rest;
                let (items, height) = self.items("}", nesting)?;
                return above(Expression::List(items), height);
            }
            [Token::Sign("("), rest @ ..] => {
                self.0 = rest;
                let inner = self.choice(nesting + 1)?;
                return self.take(")").map(|()| inner);
            }
            [Token::Word(word), rest @ ..] => (Expression::Word((*word).to_owned()), rest),
            [Token::Text(text), rest @ ..] => (Expression::Text(text.clone()), rest),
            [Token::Number(value), rest @ ..] => (Expression::Number(*value), rest),
            _ => return None,
        };
        self.0 = rest;
        Some((leaf, 0))
    }

    fn items(&mut self, close: &'static str, nesting: usize) -> Option<(Vec<Expression>, usize)> {
        let (mut items, mut height) = (Vec::new(), 0);
        while self.take(close).is_none() {
            let (item, other) = self.choice(nesting + 1)?;
            items.push(item);
            height = height.max(other);
            self.take(",");
        }
        Some((items, height))
    }
}
