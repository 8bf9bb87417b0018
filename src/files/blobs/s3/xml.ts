import sax from 'sax';

/** An element of one of S3's replies, which have no attributes that matter. */
export class Element {
  text = '';
  readonly children: Element[] = [];

  constructor(readonly name: string) {}

  all(name: string): Element[] {
    return this.children.filter((child) => child.name === name);
  }

  /** The text of the first child of that name. */
  get(name: string): string | undefined {
    return this.children.find((child) => child.name === name)?.text;
  }
}

/** `undefined` unless it is one whole document. */
export function parseXml(text: string): Element | undefined {
  const open = [new Element('')];
  const parser = sax.parser(true, { position: false });
  parser.onopentag = ({ name }) => {
    const element = new Element(name);
    open.at(-1)!.children.push(element);
    open.push(element);
  };
  parser.onclosetag = () => open.pop();
  parser.ontext = parser.oncdata = (part) => (open.at(-1)!.text += part);
  parser.onerror = (error) => {
    throw error;
  };
  try {
    parser.write(text.trimStart()).close();
    return open[0]?.children[0];
  } catch {
    return undefined;
  }
}
