import { keepCurrent } from './live.js';

const $ = (selector) => document.querySelector(selector);
const dollars = (cents) => `$${(cents / 100).toFixed(2)}`;
const newReference = () => crypto.getRandomValues(new Uint32Array(3)).join('-');
const flagBoxes = [...document.querySelectorAll('[data-flag]')];
const { email, sku, quantity } = $('#order').elements;

let products = [];
let shippingCents;
let reference = newReference();
let unloading;

async function call(method, path, body) {
  const response = await fetch(path, {
    method,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(15_000),
  }).catch((cause) => {
    throw new Error('The shop did not answer. Try again: nothing is done twice.', { cause });
  });
  if (response.ok) return response.status === 204 ? undefined : response.json();
  // A proxy's error page is not JSON.
  const { message } = await response.json().catch(() => ({}));
  throw new Error(
    [message ?? `The shop answered ${response.status}. Try again.`].flat().join('\n'),
  );
}

/** Runs what the user asked for, and shows how it went in the output beside the control. */
function on(element, type, output, action) {
  element.addEventListener(type, async (event) => {
    event.preventDefault();
    Object.assign(output, { value: '', className: '' });
    try {
      output.value = (await action()) ?? '';
    } catch (error) {
      Object.assign(output, { value: error.message, className: 'problem' });
    }
    output.scrollIntoView({ block: 'nearest' });
  });
}

const withShipping = (cents, shipping) =>
  shipping ? `${dollars(cents)} with ${dollars(shipping)} shipping` : dollars(cents);

function totalCents() {
  const product = products.find((each) => each.sku === sku.value);
  return product?.priceCents * quantity.value + shippingCents;
}

function showTotal() {
  const cents = totalCents();
  $('#total').textContent = isNaN(cents) ? '' : `Total: ${withShipping(cents, shippingCents)}`;
}

async function showOrders() {
  const orders = await call('GET', 'orders');
  $('#orders').replaceChildren();
  for (const { id, email, quantity, sku, totalCents, shippingCents, status } of orders) {
    const row = $('#orders').insertRow();
    const total = withShipping(totalCents, shippingCents);
    for (const text of [id, email, `${quantity} × ${sku}`, total, status]) {
      row.insertCell().textContent = text;
    }
  }
}

async function showProducts() {
  products = await call('GET', 'products');
  // After Back, the browser restores the other fields, but not a list that a script has filled.
  const chosen = sku.value || history.state?.sku;
  const options = products.map(({ sku, name, priceCents, stock }) => {
    const text = `${name}, ${dollars(priceCents)} (${stock} left)`;
    return new Option(text, sku, false, sku === chosen);
  });
  sku.replaceChildren(...options);
  showTotal();
}

async function showFlags() {
  for (const box of flagBoxes) {
    const { enabled } = await call('GET', `flags/${box.dataset.flag}`);
    if (!box.disabled) box.checked = enabled;
  }
  shippingCents = (await call('GET', 'orders/shipping')).cents;
  showTotal();
}

async function showEmails() {
  const { sent, dead } = await call('GET', 'emails');
  const advice = dead ? ' Dead emails are not sent until you redrive them.' : '';
  $('#emails').textContent = `${sent} sent, ${dead} dead.${advice}`;
  $('#redrive').hidden = !dead;
}

const refresh = keepCurrent(
  { orders: showOrders, products: showProducts, flags: showFlags, emails: showEmails },
  (isOffline) => ($('#offline').hidden = !isOffline),
);

$('#order').addEventListener('input', () => {
  reference = newReference();
  history.replaceState({ sku: sku.value }, '');
  showTotal();
});
on($('#order'), 'submit', $('#order-result'), async () => {
  const order = { reference, email: email.value, sku: sku.value, quantity: Number(quantity.value) };
  if (isNaN(totalCents())) throw new Error('The prices have not loaded yet.');
  const { id } = await call('POST', 'orders', { ...order, expectedCents: totalCents() });
  // The reference outlasts the answer, since a double click's second half may come after it.
  setTimeout(() => reference === order.reference && (reference = newReference()), 1000);
  return `Order ${id} is placed.`;
});

for (const box of flagBoxes) {
  on(box, 'change', $('#flag-result'), async () => {
    const enabled = box.checked;
    box.disabled = true;
    try {
      await call('PUT', `flags/${box.dataset.flag}`, { enabled });
    } catch (error) {
      box.checked = !enabled;
      throw new Error(`The flag was not saved. ${error.message}`, { cause: error });
    } finally {
      box.disabled = false;
      refresh('flags');
    }
  });
}

on($('#redrive'), 'click', $('#redrive-result'), async () => {
  await call('POST', 'queues/order-email/redrive');
  refresh('emails');
});

function followDelivery(id) {
  const endings = { completed: 'finished', cancelled: 'stopped', dead: 'stopped' };
  unloading?.close();
  unloading = new EventSource(`deliveries/${id}/progress`);
  unloading.onmessage = ({ data }) => {
    const { state, progress } = JSON.parse(data);
    const count = progress ? `${progress.done} of ${progress.total} products, ` : '';
    const advice = endings[state] === 'stopped' ? ' Book the note again to add the rest.' : '';
    $('#delivery-progress').value = `Unloading: ${count}${endings[state] ?? 'under way'}.${advice}`;
    if (endings[state]) unloading.close();
  };
  unloading.onerror = () => {
    $('#delivery-progress').value = 'Lost track of it. Book the note again to see how far it is.';
  };
}

on($('#delivery'), 'submit', $('#delivery-result'), async () => {
  unloading?.close();
  $('#delivery-progress').value = '';
  const { number, ...fields } = Object.fromEntries(new FormData($('#delivery')));
  const lines = Object.entries(fields).map(([sku, text]) => [sku, Number(text)]);
  const quantities = Object.fromEntries(lines.filter(([, quantity]) => quantity > 0));
  const { id, duplicate } = await call('POST', 'deliveries', { number, quantities });
  followDelivery(id);
  return `Note ${number} ${duplicate ? 'was booked before, and counts once' : 'is booked'}.`;
});
