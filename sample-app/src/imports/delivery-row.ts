import { z } from 'zod';

const MAX_PRICE_CENTS = 100_000_00;

/** `1,299` and `1.299` fit none of these: each could be a little over one, or over a thousand. */
const PRICE_FORMS = [
  /^(\d+|\d{1,3}(?: \d{3})+)(?:[.,](\d{1,2}))?$/,
  /^(\d{1,3}(?:,\d{3})+)\.(\d{1,2})$/,
  /^(\d{1,3}(?:\.\d{3})+),(\d{1,2})$/,
];

function toCents(price: string): number {
  const match = PRICE_FORMS.map((form) => form.exec(price.replace(/^\$ ?/, ''))).find(Boolean);
  if (!match) return NaN;
  const [, whole = '', fraction = ''] = match;
  return Number(whole.replace(/\D/g, '') + fraction.padEnd(2, '0'));
}

/** What a spreadsheet shows for a formula that failed, such as `#N/A`, `#REF!` or `Err:502`. */
const FORMULA_ERROR = /^(#N\/[ABD]|#NV|#[\p{L}\d/_¡¿]+[!?]|#{3,}|Err:\d{3})$/iu;

const text = z
  .string()
  .min(1, 'is empty')
  .max(200, 'is longer than 200 characters')
  .regex(/^\P{Cc}*$/u, 'has a control character')
  .refine((cell) => !FORMULA_ERROR.test(cell), 'is a spreadsheet error; mend its formula');

/** One line of a delivery note, from its cells. The price comes out in cents, the sku in capitals. */
export const DeliveryRow = z.object({
  sku: text
    .refine(
      (sku) => !/^\d(?:[.,]\d+)?E\+\d+$/.test(sku),
      'was rounded by the spreadsheet; format the column as text',
    )
    .toUpperCase(),
  name: text,
  price: z
    .string()
    .transform(toCents)
    .pipe(z.int('is not a dollar price such as 1299.50').max(MAX_PRICE_CENTS, 'is over $100,000')),
  quantity: z
    .string()
    .regex(
      /^\d{1,6}([.,]0{1,2})?$/,
      'is not a whole number of up to six digits, without separators',
    )
    .transform((quantity) => parseInt(quantity, 10)),
});
export type DeliveryRow = z.infer<typeof DeliveryRow>;
