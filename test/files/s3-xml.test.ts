import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseXml } from '../../src/files/blobs/s3/xml.js';
import { anyText } from '../support/parsing.js';

const NAMED: Record<string, string> = {
  '<': 'lt',
  '>': 'gt',
  '&': 'amp',
  '"': 'quot',
  "'": 'apos',
};
const each = (text: string, write: (mark: string) => string) => Array.from(text, write).join('');
/** The ways in which services write text. */
const ESCAPES = [
  (text: string) => each(text, (mark) => (NAMED[mark] ? `&${NAMED[mark]};` : mark)),
  (text: string) => each(text, (mark) => `&#${mark.codePointAt(0)};`),
  (text: string) => each(text, (mark) => `&#x${mark.codePointAt(0)!.toString(16).toUpperCase()};`),
  (text: string) => `<![CDATA[${text.replaceAll(']]>', ']]]]><![CDATA[>')}]]>`,
];

const marks = fc.constantFrom(...`< > & " ' ]]> &amp; é 語 😀`.split(' '), ' ', '\n', '\t');
const key = fc.string({ unit: fc.oneof(marks, fc.string({ unit: 'grapheme', maxLength: 1 })) });
const listing = fc
  .tuple(
    fc.array(key),
    fc.constantFrom(...ESCAPES),
    fc.constantFrom('', '\uFEFF', ' \n<?xml version="1.0" encoding="UTF-8"?>\n  ', '<!-- a -->'),
  )
  .map(([keys, escape, prolog]) => {
    const items = keys.map((one) => `\n <Contents><Key>${escape(one)}</Key><Owner/></Contents>`);
    return { keys, xml: `${prolog}<Result xmlns="urn:s3">${items.join('')}</Result>` };
  });

test('keys are read exactly, however they are escaped', () =>
  fc.assert(
    fc.property(listing, ({ keys, xml }) => {
      const read = parseXml(xml)!.all('Contents');
      expect(read.map((item) => item.get('Key'))).toEqual(keys);
    }),
  ));

test('a document that is cut anywhere is none', () =>
  fc.assert(
    fc.property(listing, fc.nat(), ({ xml }, at) => {
      expect(parseXml(xml.slice(0, at % xml.length))).toBeUndefined();
    }),
  ));

test('any text is a document or none, and no entity of its own is expanded', () => {
  const tags = fc.constantFrom('<a>', '</a>', '<a/>', '<![CDATA[', '<!--', '&#', ';');
  fc.assert(
    fc.property(fc.string({ unit: fc.oneof(tags, tags, anyText) }), (text) => {
      expect(parseXml(text)?.name).not.toBe('');
    }),
  );
  expect(parseXml('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')).toBeUndefined();
});
