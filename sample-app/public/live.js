const RETRY_MS = 1000;

/**
 * Keeps a page current. `parts` maps each part of the shop to a function that fetches and shows it.
 * Returns a function that refreshes one part.
 */
export function keepCurrent(parts, showOffline) {
  const stale = new Set();
  const loading = new Set();
  const failing = new Set();
  const report = (name, hasFailed) => {
    failing[hasFailed ? 'add' : 'delete'](name);
    showOffline(failing.size > 0);
  };

  // One fetch of a part at a time, and one more for all the changes that came meanwhile.
  async function refresh(part) {
    stale.add(part);
    if (loading.has(part)) return;
    loading.add(part);
    while (stale.delete(part)) {
      try {
        await parts[part]();
        report(part, false);
      } catch {
        report(part, true);
        stale.add(part);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    loading.delete(part);
  }

  function connect(after) {
    const socket = new WebSocket(new URL('changes/socket', location).href.replace(/^http/, 'ws'));
    socket.onopen = () => {
      socket.send(JSON.stringify({ event: 'follow', data: { after } }));
      report('socket', false);
    };
    socket.onmessage = ({ data }) => {
      const { type, id, payload } = JSON.parse(data);
      after = id ?? after;
      if (type === 'message' && payload.part in parts) refresh(payload.part);
      else Object.keys(parts).forEach(refresh);
    };
    // Whatever closed it, the next socket resumes after the last id, on any pod.
    socket.onclose = () => {
      report('socket', true);
      setTimeout(connect, RETRY_MS, after);
    };
  }

  connect();
  return refresh;
}
