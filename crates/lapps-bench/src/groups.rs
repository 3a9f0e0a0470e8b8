//! Connections of which the first writes, and all get the reply. Connections go to the threads in turn.

#[derive(Debug, Clone, Copy)]
pub struct Groups {
    pub size: u32,
    pub threads: u32,
}

impl Groups {
    /// The connection that writes for this one. It is on the same thread.
    #[inline]
    pub fn writer_of(self, connection: u32) -> u32 {
        if self.size == 1 {
            connection
        } else {
            connection - connection / self.threads % self.size * self.threads
        }
    }
}
