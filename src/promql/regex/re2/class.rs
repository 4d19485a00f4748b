//! RE2's characters, escapes and character classes.

use super::parser::Parser;
use crate::config::Mistake;

/// A character as the `regex` crate reads it literally, inside a class or outside.
pub(super) fn escape(c: char) -> String {
    regex_syntax::escape(c.encode_utf8(&mut [0; 4]))
}

impl Parser<'_> {
    /// Reads `[…]`.
    pub(super) fn bracketed_class(&mut self) -> Result<String, Mistake> {
        let start = self.offset();
        self.eat("[");
        let mut class = String::from(if self.eat("^") { "[^" } else { "[" });
        loop {
            if self.rest.is_empty() {
                return Err(Mistake::new(start, "this [ is never closed: write [[] for the character"));
            }
            class += &self.class_item()?;
            if self.eat("]") {
                return Ok(class + "]");
            }
        }
    }

    fn class_item(&mut self) -> Result<String, Mistake> {
        let start = self.offset();
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            if regex_syntax::ast::ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name)).is_none()
            {
                return Err(Mistake::new(start, format!("there is no character class [:{name}:]")));
            }
            self.rest = rest;
            return Ok(format!("[:{name}:]"));
        }
        if let Some(class) = self.escaped_class()? {
            return Ok(class);
        }
        let low = self.character()?;
        if self.rest == "-" || self.rest.starts_with("-]") || !self.eat("-") {
            return Ok(escape(low));
        }
        match self.character()? {
            high if high < low => Err(Mistake::new(start, format!("the range {low}-{high} runs backwards"))),
            high => Ok(format!("{}-{}", escape(low), escape(high))),
        }
    }

    /// Reads `\d`, `\p{Greek}` or the like, if one comes next.
    pub(super) fn escaped_class(&mut self) -> Result<Option<String>, Mistake> {
        let Some(letter) = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) else {
            return Ok(None);
        };
        let start = self.offset();
        let members = match letter.to_ascii_lowercase() {
            'd' => Some("0-9"),
            's' => Some(r"\t\n\f\r "),
            'w' => Some("0-9A-Z_a-z"),
            'p' => None,
            _ => return Ok(None),
        };
        self.rest = &self.rest[2..];
        let negated = letter.is_ascii_uppercase();
        let class = match members {
            Some(members) => Some(format!("[{}{members}]", if negated { "^" } else { "" })),
            None => self.unicode_class(negated),
        };
        let hint = r"expected a Unicode category or script, as in \pL or \p{Greek}";
        class.map(Some).ok_or_else(|| Mistake::new(start, hint))
    }

    fn unicode_class(&mut self, negated: bool) -> Option<String> {
        let (name, rest) = match self.rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => self.rest.split_at_checked(1)?,
        };
        self.rest = rest;
        let (name, negated) = name.strip_prefix('^').map_or((name, negated), |name| (name, !negated));
        if !name.bytes().all(|b| b.is_ascii_alphabetic() || b"_- ".contains(&b)) {
            return None;
        }
        let letter = if negated { 'P' } else { 'p' };
        let candidates = ["gc", "sc"].map(|property| format!(r"\{letter}{{{property}={name}}}"));
        candidates.into_iter().find(|class| regex_syntax::parse(class).is_ok())
    }

    /// Reads one character, plain or escaped.
    pub(super) fn character(&mut self) -> Result<char, Mistake> {
        let start = self.offset();
        let character = if self.eat(r"\") { self.escaped_character() } else { self.next() };
        character.ok_or_else(|| {
            let written = &self.source[start..self.offset()];
            Mistake::new(start, format!(r"{written} is not an escape in RE2: write \\ for a backslash"))
        })
    }

    fn escaped_character(&mut self) -> Option<char> {
        let octal = self.rest.bytes().take(3).take_while(|b| (b'0'..=b'7').contains(b)).count();
        // One digit from 1 to 7 would be a back-reference, which RE2 does not have.
        if octal > 1 || self.rest.starts_with('0') {
            return self.code_point(octal, 8);
        }
        match self.next()? {
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            'x' if self.eat("{") => {
                let c = self.code_point(self.rest.find('}')?, 16)?;
                self.eat("}").then_some(c)
            }
            'x' => self.code_point(2, 16),
            c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c),
        }
    }

    fn code_point(&mut self, length: usize, radix: u32) -> Option<char> {
        let (digits, rest) = self.rest.split_at_checked(length).filter(|(it, _)| !it.starts_with('+'))?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }
}
