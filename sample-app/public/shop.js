import { keepCurrent } from './live.js';

const $ = (selector) => document.querySelector(selector);
const dollars = (cents) => `$${(cents / 100).toFixed(2)}`;
const newReference = () => crypto.getRandomValues(new Uint32Array(3)).join('-');
const flagBoxes = [...document.querySelectorAll('[data-flag]')];
const { email, sku, quantity } = $('#order').elements;

let products = [];
let shippingCents;
let reference = newReference();
let note;

async function call(method, path, body) {
  const isFile = body instanceof File;
  const response = await fetch(path, {
    method,
    headers: { 'content-type': isFile ? 'text/csv' : 'application/json' },
    body: isFile ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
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
  const [search, chosen] = [$('#search').value.trim(), sku.value];
  const found = await call('GET', `products?${new URLSearchParams({ search, chosen })}`);
  // The buyer chose another meanwhile, which this answer may lack.
  if (sku.value !== chosen) return showProducts();
  products = found;
  const options = products.map(({ sku, name, priceCents, stock }) => {
    const text = `${name}, ${dollars(priceCents)} (${stock} left)`;
    return new Option(text, sku, false, sku === chosen);
  });
  sku.replaceChildren(...options);
  const count = products.length - (chosen ? 1 : 0);
  const matches = search ? `The list has your choice and ${count} more.` : '';
  $('#matches').textContent =
    products.length === 50 ? 'The list shows 50 products. Search to find any other.' : matches;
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

async function showImports() {
  const items = (await call('GET', 'imports')).map(({ id, name, total, done, state }) => {
    const hasStopped = [null, 'dead', 'cancelled'].includes(state);
    const status = done === total ? 'finished' : hasStopped ? 'stopped' : 'under way';
    const textContent = `Import ${id}, ${name}: ${done} of ${total} rows, ${status}`;
    return Object.assign(document.createElement('li'), { textContent });
  });
  $('#imports').replaceChildren(...items);
}

const refresh = keepCurrent(
  {
    orders: showOrders,
    products: showProducts,
    flags: showFlags,
    emails: showEmails,
    imports: showImports,
  },
  (isOffline) => ($('#offline').hidden = !isOffline),
);

$('#search').addEventListener('input', () => refresh('products'));
$('#order').addEventListener('input', () => {
  reference = newReference();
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

async function importNote(again) {
  $('#again').hidden = true;
  const query = new URLSearchParams({ name: note.name, again });
  const { id, duplicate } = await call('POST', `imports?${query}`, note);
  $('#again').hidden = !duplicate;
  if (duplicate) return `These rows were already handed in, as import ${id}. Nothing was added.`;
}

on($('#again'), 'click', $('#import-result'), () => importNote(true));
on($('#file'), 'change', $('#import-result'), () => {
  [note] = $('#file').files;
  $('#file').value = '';
  return note && importNote(false);
});
