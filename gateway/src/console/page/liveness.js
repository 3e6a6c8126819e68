// Whether trefoil answers at all. A page's own requests cannot tell, since some are rightly slow.

import { session } from "./api.js";

const [PAUSE_MS, DEADLINE_MS] = [1000, 2500];

export function watch({ onReturn }) {
  let [isSilent, silentAt] = [false, -Infinity];
  const knock = async () => {
    if (!document.hidden && session()) {
      const asking = fetch("healthz", { cache: "no-store", signal: AbortSignal.timeout(DEADLINE_MS) });
      // A proxy may keep this path to itself, and speaks for a missing trefoil with a 5xx.
      const answers = await asking.then((response) => response.status < 500, () => false);
      const hasReturned = isSilent && answers;
      isSilent = !answers;
      if (isSilent) silentAt = performance.now();
      if (hasReturned) onReturn();
    }
    setTimeout(knock, PAUSE_MS);
  };
  knock();
  return { isSilent: () => isSilent, wasSilentSince: (time) => silentAt > time };
}
