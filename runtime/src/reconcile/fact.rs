/// Something that a plan may need to know, and that costs a read to find out.
///
/// A read that fails ends the reconcile and never becomes a fact, so an error is never "gone".
#[derive(Clone, Debug)]
pub struct Fact<T, Need> {
    value: Option<T>,
    need: Need,
}

impl<T, Need: Copy> Fact<T, Need> {
    /// A fact that is fetched when the plan asks for `need`.
    pub fn unknown(need: Need) -> Self {
        Self { value: None, need }
    }

    /// For plans: `fact.need()?` gives the value, or stops the plan until it has been fetched.
    pub fn need(&self) -> Result<&T, Need> {
        self.value.as_ref().ok_or(self.need)
    }

    /// The value, if it has been fetched.
    pub fn known(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// As [`Fact::known`], for a step that changes it.
    pub fn known_mut(&mut self) -> Option<&mut T> {
        self.value.as_mut()
    }

    /// Stores what was read, or what a step has made true.
    pub fn set(&mut self, value: T) {
        self.value = Some(value);
    }

    /// Has it fetched again, if the plan still needs it.
    pub fn forget(&mut self) {
        self.value = None;
    }
}
