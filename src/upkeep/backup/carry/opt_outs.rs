//! Opt-outs and opt-ins since the copy.

use super::{Carry, Damaged};
use crate::{Msisdn, rules::opt_out};

const PAGE: usize = 5000;

impl Carry<'_> {
    pub(super) async fn opt_outs(&mut self) -> anyhow::Result<()> {
        let mut after = Msisdn::BEFORE_ALL;
        while let page @ [.., (last, _)] = &self.old.opt_outs(after, PAGE).await.map_err(Damaged)?[..] {
            let mut tx = self.copy.store.begin().await?;
            self.carried.opt_outs += tx.copy_opt_outs(page).await?;
            tx.commit().await?;
            after = *last;
        }
        // The audit log has only a number's last digits, which alone are too little to go by.
        if self.is_continuation { self.opt_ins().await } else { Ok(()) }
    }

    async fn opt_ins(&mut self) -> anyhow::Result<()> {
        let mut after = Msisdn::BEFORE_ALL;
        while let page @ [.., (last, _)] = &self.copy.store.opt_outs(after, PAGE).await?[..] {
            let mut numbers = Vec::from_iter(page.iter().map(|&(number, _)| number));
            numbers.retain(|number| self.has_happened("opt_out.remove", &format!("{number:?}")));
            let still_out = self.old.opted_out(&numbers).await.map_err(Damaged)?;
            for number in numbers.into_iter().filter(|number| !still_out.contains(number)) {
                opt_out::remove(self.copy, number).await?;
                self.carried.opt_ins += 1;
            }
            after = *last;
        }
        Ok(())
    }
}
