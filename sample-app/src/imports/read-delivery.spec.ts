import { readDelivery } from './read-delivery.js';

const HEADER = 'sku,name,price,quantity\n';
const read = (text) => readDelivery(Buffer.from(text));

function problems(file) {
  try {
    return readDelivery(Buffer.from(file));
  } catch (error) {
    return error.getResponse().message.join('\n');
  }
}

test.each([
  ['commas', `${HEADER}A-1,"Café, 5"" cup",1299.5,3`],
  [
    'a BOM and Windows line ends',
    '\ufeffSKU,Name,Price,Quantity\r\nA-1,"Café, 5"" cup",1299.50,3\r\n',
  ],
  ['a currency format', `${HEADER}A-1,"Café, 5"" cup","$1,299.50",3.00`],
  ['semicolons', 'sku;name;price;quantity\nA-1;Café, 5" cup;1.299,50;3\n;;;\n'],
  ['tabs, reordered', 'note\tquantity\tprice\tname\tsku\n\t3\t1\u00a0299,5\tCafé, 5" cup\tA-1'],
  ['a sku in small letters', `${HEADER}a-1,"Café, 5"" cup",1299.5,3`],
  ['a title', `Stock by SKU; March\n\n${HEADER}\nA-1, "Cafe\u0301,\n5"" cup" ,1299.50,3,`],
])('reads an export with %s', (_, text) => {
  expect(read(text)).toEqual([{ sku: 'A-1', name: 'Café, 5" cup', price: 129950, quantity: 3 }]);
});

test.each([
  [`${HEADER}A,Cup,"1,299",3`, 'Row 2: price "1,299" is not a dollar price'],
  [`${HEADER}A,Cup,12 €,3`, 'Row 2: price "12 €"'],
  [`${HEADER}A,Cup,12,1.000`, 'Row 2: quantity "1.000"'],
  [`${HEADER}A,Cup,12,50,3`, 'Row 2: it has more cells than the header'],
  [`${HEADER}4.00638E+12,Cup,1,1`, 'format the column as text'],
  [`${HEADER}A,Cup\0,1,1`, 'control character'],
  [`${HEADER}A,Cup,1,1\n\nA,Mug,1,1`, 'Row 4: sku "A" is repeated'],
  [`${HEADER}A,Cup,1,1\na,Mug,1,1`, 'Row 3: sku "A" is repeated'],
  [`${HEADER}A,Cup,1,1\nB,"Pot,1,1\nC,Jug,1,1`, 'Row 3: it is not valid CSV'],
  [`${HEADER}A,"Cup,1,1\nB,Pot,2,2\nC,Plate 9",3,3`, 'Row 2: a quoted value runs on'],
  ['sku;name;price;quantity;note\nA;Cup;1;1;"new\nB;Pot;2;2;9"', 'Row 2: a quoted value runs on'],
  [`${HEADER}#N/A,Cup,1,1`, 'Row 2: sku "#N/A" is a spreadsheet error'],
  [`${HEADER}A,#REF!,1,1`, 'Row 2: name "#REF!" is a spreadsheet error'],
  [`${HEADER}A,#DIV/0!,1,1`, 'is a spreadsheet error'],
  [HEADER, 'no rows'],
  ['sku,name,quantity\nA,Cup,1', 'exactly one "price" column'],
  [Buffer.from(`${HEADER}A,Café,1,1`, 'latin1'), 'Save it as "CSV UTF-8"'],
])('says what is wrong with %j', (file, message) => {
  expect(problems(file)).toContain(message);
});

test('takes 50,000 rows, and refuses more rather than cut them short', () => {
  const rows = Array.from({ length: 50_000 }, (_, n) => `#${n},Cup,1,1\n`);
  const full = `March\n\n${HEADER}${rows.join('')}\n`;
  expect(read(full)).toHaveLength(50_000);
  expect(problems(`${full}A,Cup,1,1`)).toContain('over 50000 rows');
});
