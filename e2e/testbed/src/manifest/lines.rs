//! Where each value of an object stands in its file.

/// The line of a value, and of each value in it. A list's items have empty keys.
#[derive(Clone)]
pub(super) struct Lines {
    pub line: usize,
    pub children: Vec<(String, Lines)>,
}

impl Lines {
    pub fn at(line: usize) -> Self {
        Self {
            line,
            children: Vec::new(),
        }
    }

    pub fn find(&self, pointer: &str) -> usize {
        let mut here = self;
        for step in pointer.split('/').skip(1) {
            let step = step.replace("~1", "/").replace("~0", "~");
            let by_key = here.children.iter().rfind(|(key, _)| *key == step);
            let by_index = || {
                here.children
                    .get(step.parse::<usize>().ok()?)
                    .filter(|(key, _)| key.is_empty())
            };
            let Some((_, child)) = by_key.or_else(by_index) else {
                break;
            };
            here = child;
        }
        here.line
    }

    pub fn take(&mut self, key: &str) -> Self {
        let at = self.children.iter().rposition(|(name, _)| name == key);
        at.map_or(Self::at(self.line), |at| self.children.remove(at).1)
    }

    /// Never ends: items whose lines are not known get the list's.
    pub fn into_items(self) -> impl Iterator<Item = Self> {
        self.children
            .into_iter()
            .map(|(_, lines)| lines)
            .chain(std::iter::repeat(Self::at(self.line)))
    }
}
