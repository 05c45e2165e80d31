//! From text to an expression.

use perfev::{Error, Result};

use super::{Expr, Formula, Input, Operator, QUESTIONS, Question};
use crate::text::{cite, invalid, number};

/// With their binding power. A longer spelling comes before its start; Intel writes `> =`.
const OPERATORS: [(&str, Operator, u8); 17] = [
    ("||", Operator::Or, 1),
    ("|", Operator::Or, 1),
    ("^", Operator::Xor, 2),
    ("&&", Operator::And, 3),
    ("&", Operator::And, 3),
    ("<=", Operator::AtMost, 4),
    ("< =", Operator::AtMost, 4),
    (">=", Operator::AtLeast, 4),
    ("> =", Operator::AtLeast, 4),
    ("==", Operator::Equal, 4),
    ("<", Operator::Less, 4),
    (">", Operator::Greater, 4),
    ("+", Operator::Add, 5),
    ("-", Operator::Subtract, 5),
    ("*", Operator::Multiply, 6),
    ("/", Operator::Divide, 6),
    ("%", Operator::Remainder, 6),
];

const FUNCTIONS: [(&str, Operator); 3] = [
    ("min", Operator::Min),
    ("max", Operator::Max),
    ("d_ratio", Operator::Ratio),
];

/// The most hyphens that are tried as parts of one name.
const MAX_HYPHENS: usize = 6;

pub(super) fn expression(text: &str, is_name: &dyn Fn(&str) -> bool) -> Result<Expr> {
    if text.len() > Formula::MAX_TEXT {
        let cause = format!("the formula is longer than {} bytes", Formula::MAX_TEXT);
        return Err(invalid(cause, "give its parts names of their own"));
    }
    let mut parser = Parser {
        text,
        at: 0,
        nesting: 0,
        is_name,
    };
    let (expr, _) = parser.choice()?;
    match parser.rest() {
        "" => Ok(expr),
        _ => Err(parser.expected("an operator")),
    }
}

/// An expression and its height.
type Parsed = Result<(Expr, usize)>;

struct Parser<'a> {
    text: &'a str,
    at: usize,
    nesting: usize,
    is_name: &'a dyn Fn(&str) -> bool,
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.:?".contains(c)
}

/// The length of the word that starts `text`.
fn word_length(text: &str) -> usize {
    text.find(|c| !is_in_word(c)).unwrap_or(text.len())
}

impl<'a> Parser<'a> {
    /// What is left, after any space.
    fn rest(&mut self) -> &'a str {
        let is_space = |c: char| c.is_whitespace() || c == '\u{feff}';
        let rest = self.text[self.at..].trim_start_matches(is_space);
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        let rest = self.rest();
        let is_next = rest[..word_length(rest)].eq_ignore_ascii_case(keyword);
        self.at += if is_next { keyword.len() } else { 0 };
        is_next
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{token}`"))),
        }
    }

    fn expected(&mut self, what: &str) -> Error {
        let rest = self.rest();
        let length = word_length(rest).max(rest.chars().next().map_or(0, char::len_utf8));
        let found = match &rest[..length] {
            "" => "the end".to_owned(),
            found => cite(found),
        };
        let column = self.text[..self.at].chars().count() + 1;
        invalid(
            format!("expected {what} at character {column} of the formula, but found {found}"),
            "write it as in `100 * branch-misses / branches`, with any unusual name in quotes",
        )
    }

    fn check_depth(depth: usize) -> Result<usize> {
        if depth <= Formula::MAX_DEPTH {
            return Ok(depth);
        }
        let cause = format!("the formula is more than {} deep", Formula::MAX_DEPTH);
        Err(invalid(cause, "give its parts names of their own"))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        self.nesting = Self::check_depth(self.nesting + 1)?;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn join(operator: Operator, a: (Expr, usize), b: (Expr, usize)) -> Parsed {
        let height = Self::check_depth(a.1.max(b.1) + 1)?;
        Ok((Expr::Binary(operator, Box::new([a.0, b.0])), height))
    }

    fn choice(&mut self) -> Parsed {
        let then = self.binary(0)?;
        if !self.eat_keyword("if") {
            return Ok(then);
        }
        let condition = self.binary(0)?;
        if !self.eat_keyword("else") {
            return Err(self.expected("`else`"));
        }
        let otherwise = self.nested(Self::choice)?;
        let height = Self::check_depth(then.1.max(condition.1).max(otherwise.1) + 1)?;
        let parts = Box::new([condition.0, then.0, otherwise.0]);
        Ok((Expr::Choice(parts), height))
    }

    /// Operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Parsed {
        let mut left = self.operand()?;
        loop {
            let rest = self.rest();
            let next = OPERATORS.iter().find(|(token, ..)| rest.starts_with(token));
            let Some(&(token, operator, power)) = next.filter(|next| next.2 > floor) else {
                return Ok(left);
            };
            self.at += token.len();
            self.nesting += 1;
            if operator == Operator::Xor {
                self.refuse_exponent()?;
            }
            let right = self.binary(power)?;
            self.nesting -= 1;
            left = Self::join(operator, left, right)?;
        }
    }

    /// Whoever writes `x^2` would otherwise get a silent 0.
    fn refuse_exponent(&mut self) -> Result<()> {
        let start = self.at;
        if self.number().is_some_and(|it| it != 0.0 && it != 1.0) {
            let cause = "`^` is the exclusive or of two conditions, and not a power";
            return Err(invalid(cause, "write a square as `x * x`"));
        }
        self.at = start;
        Ok(())
    }

    fn operand(&mut self) -> Parsed {
        if self.eat("-") {
            let (operand, height) = self.nested(Self::operand)?;
            let height = Self::check_depth(height + 1)?;
            return Ok((Expr::Negate(Box::new(operand)), height));
        }
        for (open, close) in [("(", ")"), ("[", "]")] {
            if self.eat(open) {
                let inside = self.nested(Self::choice)?;
                return self.expect(close).map(|()| inside);
            }
        }
        if let Some(value) = self.number() {
            return Ok((Expr::Number(value), 0));
        }
        let input = |question, name| Ok((Expr::Input(Input { question, name }), 0));
        if self.eat("#") {
            return match self.name()? {
                name if name.eq_ignore_ascii_case("NA") => Ok((Expr::Number(f64::NAN), 0)),
                name => input(Question::Constant, name),
            };
        }
        let start = self.at;
        let name = self.name()?;
        if !self.eat("(") {
            return input(Question::Value, name);
        }
        let is_called = |function: &str| function.eq_ignore_ascii_case(&name);
        if let Some(&(_, question)) = QUESTIONS.iter().find(|known| is_called(known.0)) {
            let name = self.name()?;
            return self.expect(")").and(input(question, name));
        }
        match FUNCTIONS.iter().find(|known| is_called(known.0)) {
            Some(&(_, operator)) => self.arguments(operator),
            None => {
                self.at = start;
                Err(self.expected("a function such as min, max or d_ratio"))
            }
        }
    }

    fn arguments(&mut self, operator: Operator) -> Parsed {
        let mut result = self.nested(Self::choice)?;
        self.expect(",")?;
        loop {
            result = Self::join(operator, result, self.nested(Self::choice)?)?;
            if operator == Operator::Ratio || !self.eat(",") {
                return self.expect(")").map(|()| result);
            }
        }
    }

    fn number(&mut self) -> Option<f64> {
        let rest = self.rest();
        if !rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return None;
        }
        let mut length = word_length(rest);
        let is_hex = rest.starts_with("0x") || rest.starts_with("0X");
        if !is_hex && rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['-', '+'])
        {
            length += 1 + word_length(&rest[length + 1..]);
        }
        let value = match is_hex {
            true => number(&rest[..length])? as f64,
            false => rest[..length].parse().ok()?,
        };
        self.at += length;
        Some(value)
    }

    fn name(&mut self) -> Result<String> {
        let rest = self.rest();
        if let Some(quote) = rest.chars().next().filter(|c| "\"'".contains(*c)) {
            let Some((name, _)) = rest[1..].split_once(quote) else {
                self.at = self.text.len();
                return Err(self.expected("a closing quote"));
            };
            self.at += name.len() + 2;
            return Ok(name.to_owned());
        }
        if let Some(name) = self.joined_name(rest) {
            self.at += name.len();
            return Ok(name.to_owned());
        }
        let (mut name, mut is_in_terms) = (String::new(), false);
        let mut characters = rest.chars();
        let mut left = rest;
        loop {
            match characters.next() {
                Some('\\') => name.extend(characters.next()),
                Some('@') => {
                    is_in_terms = !is_in_terms;
                    name.push('/');
                }
                Some(c) if is_in_word(c) || is_in_terms && ",=-".contains(c) => name.push(c),
                _ => break,
            }
            left = characters.as_str();
        }
        if name.is_empty() || name == "if" || name == "else" {
            return Err(self.expected("a number or a name"));
        }
        self.at = self.text.len() - left.len();
        Ok(name)
    }

    /// The longest start of `rest` that is a name although it has hyphens or slashes.
    fn joined_name(&self, rest: &'a str) -> Option<&'a str> {
        let mut ends = vec![word_length(rest)];
        while let Some(&end) = ends.last().filter(|_| ends.len() <= MAX_HYPHENS) {
            match rest[end..].strip_prefix('-').map(word_length) {
                Some(length @ 1..) => ends.push(end + 1 + length),
                _ => break,
            }
        }
        let head = ends.remove(0);
        if let Some(inside) = rest[head..].strip_prefix('/') {
            let terms = inside.find(|c| !is_in_word(c) && !",=-".contains(c));
            if let Some(terms) = terms.filter(|&end| inside[end..].starts_with('/')) {
                let end = head + terms + 2;
                ends.push(end + word_length(&rest[end..]));
            }
        }
        let mut names = ends.into_iter().rev().map(|end| &rest[..end]);
        names.find(|name| head > 0 && (self.is_name)(name))
    }
}
