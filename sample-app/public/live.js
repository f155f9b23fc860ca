const RETRY_MS = 1000;
const PING_MS = 5000;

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
    const send = (event, data) => socket.send(JSON.stringify({ event, data }));
    let hasAnswered = true;

    // A socket can die without closing, as when a laptop changes networks.
    const pings = setInterval(() => {
      if (!hasAnswered) return reconnect();
      hasAnswered = false;
      if (socket.readyState === WebSocket.OPEN) send('ping');
    }, PING_MS);

    // Whatever ended it, the next socket resumes after the last id, on any pod.
    function reconnect() {
      clearInterval(pings);
      socket.onclose = socket.onmessage = null;
      socket.close();
      report('socket', true);
      setTimeout(connect, RETRY_MS, after);
    }

    socket.onclose = reconnect;
    socket.onopen = () => {
      hasAnswered = true;
      send('follow', { after });
      report('socket', false);
    };
    socket.onmessage = ({ data }) => {
      const { type, id, payload } = JSON.parse(data);
      hasAnswered = true;
      if (type === 'pong') return;
      after = id ?? after;
      if (type === 'message' && payload.part in parts) refresh(payload.part);
      else Object.keys(parts).forEach(refresh);
    };
  }

  connect();
  return refresh;
}
