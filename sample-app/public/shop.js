const $ = (selector) => document.querySelector(selector);
const dollars = (cents) => `$${(cents / 100).toFixed(2)}`;

async function call(method, path, body) {
  const isFile = body instanceof File;
  const response = await fetch(path, {
    method,
    headers: { 'content-type': isFile ? 'text/csv' : 'application/json' },
    body: isFile ? body : JSON.stringify(body),
  });
  const answer = response.status === 204 ? undefined : await response.json();
  if (!response.ok) throw new Error([answer.message].flat().join('\n'));
  return answer;
}

/** Runs what the user asked for, and shows why if it fails. */
function on(element, type, action) {
  element.addEventListener(type, (event) => {
    event.preventDefault();
    $('#problem').textContent = '';
    action().catch((error) => ($('#problem').textContent = error.message));
  });
}

let latestFetch = 0;

async function showShop() {
  const thisFetch = ++latestFetch;
  const [orders, products] = await Promise.all([call('GET', 'orders'), call('GET', 'products')]);
  if (thisFetch !== latestFetch) return;

  $('#orders').replaceChildren();
  for (const { id, email, quantity, sku, totalCents, status } of orders) {
    const row = $('#orders').insertRow();
    for (const text of [id, email, `${quantity} × ${sku}`, dollars(totalCents), status]) {
      row.insertCell().textContent = text;
    }
  }
  const chosen = $('select').value;
  const options = products.map(({ sku, name, priceCents, stock }) => {
    return new Option(
      `${name}, ${dollars(priceCents)} (${stock} left)`,
      sku,
      false,
      sku === chosen,
    );
  });
  $('select').replaceChildren(...options);
}

async function showEmails() {
  const { ready, scheduled, running, dead } = await call('GET', 'queues/order-email');
  $('#emails').textContent = `Emails: ${ready + scheduled + running} on their way, ${dead} dead.`;
}

function followImport(id) {
  const updates = new EventSource(`imports/${id}/progress`);
  updates.onmessage = ({ data }) => {
    const { state, progress } = JSON.parse(data);
    if (progress) $('#progress').value = progress.done / progress.total;
    if (state === 'completed') $('#progress').value = 1;
    $('#import').textContent = state;
    if (!['completed', 'dead', 'cancelled'].includes(state)) return;
    updates.close();
    showShop();
  };
}

on($('#order'), 'submit', () => {
  const order = Object.fromEntries(new FormData($('#order')));
  return call('POST', 'orders', { ...order, quantity: Number(order.quantity) });
});
on($('#redrive'), 'click', () => call('POST', 'queues/order-email/redrive').then(showEmails));
on($('#file'), 'change', async () => {
  const [file] = $('#file').files;
  $('#file').value = '';
  $('#progress').value = 0;
  $('#import').textContent = '';
  if (file) followImport((await call('POST', 'imports', file)).id);
});

for (const box of document.querySelectorAll('[data-flag]')) {
  const path = `flags/${box.dataset.flag}`;
  call('GET', path).then(({ enabled }) => (box.checked = enabled));
  on(box, 'change', () => call('PUT', path, { enabled: box.checked }));
}

new EventSource('orders/updates').onmessage = showShop;
showEmails();
setInterval(showEmails, 2000);
