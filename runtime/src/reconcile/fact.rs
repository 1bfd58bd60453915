/// Something that a plan may need to know, and that costs a read to find out.
///
/// A read that fails ends the reconcile and never becomes a fact, so an error is never "gone".
#[derive(Clone, Debug)]
pub struct Fact<T, Need> {
    value: Option<T>,
    need: Need,
}

impl<T, Need: Clone> Fact<T, Need> {
    /// A fact that is fetched when the plan asks for `need`.
    pub fn unknown(need: Need) -> Self {
        Self { value: None, need }
    }

    /// For plans: `fact.need()?` gives the value, or stops the plan until it has been fetched.
    pub fn need(&self) -> Result<&T, Need> {
        self.value.as_ref().ok_or_else(|| self.need.clone())
    }

    /// The value, if it has been fetched.
    pub fn known(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// Stores what was read.
    pub fn set(&mut self, value: T) {
        self.value = Some(value);
    }

    /// Has it fetched again, as when it came from a cache and the plan now wants a fresh read.
    pub fn forget(&mut self) {
        self.value = None;
    }
}
