// Edits to a JSON Schema. Each changes the schema in place and touches only the keyword that it is about.

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

// With no prototype, a parameter may be called "constructor" or "__proto__".
export const createObject = (entries = []) => Object.assign(Object.create(null), Object.fromEntries(entries));

/** Like JSON.parse, but a number that JavaScript would round keeps its digits. */
export function parseJson(text) {
  return JSON.parse(text, (key, value, context) => {
    if (typeof value === "number" && context && context.source !== String(value)) return JSON.rawJSON(context.source);
    return isObject(value) ? createObject(Object.entries(value)) : value;
  });
}

/** Returns `text` parsed as JSON, or unchanged if `asString` is set or it is not JSON. */
export function parseValue(text, asString) {
  try {
    return asString ? text : parseJson(text);
  } catch {
    return text;
  }
}

export const formatValue = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export const getTypes = (schema) => [schema.type ?? []].flat();

export function setKeyword(schema, keyword, value) {
  if (value === undefined) delete schema[keyword];
  else schema[keyword] = value;
}

export const getRequiredNames = (parent) => (Array.isArray(parent.required) ? parent.required : []);

export function setRequired(parent, name, required) {
  const names = getRequiredNames(parent).filter((requiredName) => requiredName !== name);
  if (required) names.push(name);
  setKeyword(parent, "required", names.length ? names : undefined);
}

export function addProperty(parent, name) {
  if (!isObject(parent.properties)) parent.properties = createObject();
  parent.properties[name] ??= createObject([["type", "string"]]);
}

export function renameProperty(parent, from, to) {
  const mapName = (name) => (name === from ? to : name);
  parent.properties = createObject(Object.entries(parent.properties).map(([name, schema]) => [mapName(name), schema]));
  if (getRequiredNames(parent).length) parent.required = parent.required.map(mapName);
}

export function removeProperty(parent, name) {
  delete parent.properties[name];
  setRequired(parent, name, false);
}

export function getFreeName(parent, prefix) {
  let name = prefix;
  for (let number = 2; parent.properties?.[name] !== undefined; number++) name = `${prefix}_${number}`;
  return name;
}

export const SERVER_DEFAULT = "x-server-default";

// The keywords that describe only values of one type.
const TYPE_KEYWORDS = {
  string: ["minLength", "maxLength", "pattern", "format"],
  number: ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
  array: ["items", "prefixItems", "minItems", "maxItems", "uniqueItems"],
  object: ["properties", "required", "additionalProperties", "minProperties", "maxProperties"],
};
const ITEM_KEYWORDS = ["enum", "const", ...TYPE_KEYWORDS.string, ...TYPE_KEYWORDS.number, ...TYPE_KEYWORDS.object];

function hasType(value, type) {
  if (type === "null") return value === null;
  if (type === "array") return Array.isArray(value);
  if (type === "object") return isObject(value);
  const plainValue = JSON.isRawJSON?.(value) ? Number(value.rawJSON) : value;
  return type === "integer" ? Number.isInteger(plainValue) : typeof plainValue === type;
}

/** Returns `value` as one of `types`, as 1 for "1", or undefined if it has no such reading. */
function convertValue(value, types) {
  const candidates = typeof value === "object" && !JSON.isRawJSON?.(value) ? [value] : [value, parseValue(formatValue(value)), formatValue(value)];
  return candidates.find((candidate) => !types.length || types.some((type) => hasType(candidate, type)));
}

function moveKeywords(source, target, keywords) {
  for (const keyword of keywords.filter((name) => name in source)) {
    target[keyword] = source[keyword];
    delete source[keyword];
  }
}

/** Changes the type, and converts or removes the keywords that no value of the new type could satisfy. */
export function setType(schema, type) {
  const [previousTypes, types] = [getTypes(schema), getTypes({ type })];
  if (types.includes("array") && !previousTypes.includes("array")) {
    // The previous value becomes the item.
    const item = createObject([["type", schema.type ?? "string"]]);
    moveKeywords(schema, item, ITEM_KEYWORDS);
    schema.items ??= item;
    if ("default" in schema && !Array.isArray(schema.default)) schema.default = [schema.default];
  } else if (types.length && !types.includes("array") && isObject(schema.items)) {
    moveKeywords(schema.items, schema, ITEM_KEYWORDS);
    if (schema.default?.length === 1 && Array.isArray(schema.default)) [schema.default] = schema.default;
  }
  setKeyword(schema, "type", type);
  for (const [owner, keywords] of Object.entries(TYPE_KEYWORDS)) {
    const applies = !types.length || types.includes(owner) || (owner === "number" && types.includes("integer"));
    if (!applies) for (const keyword of keywords) delete schema[keyword];
  }
  if (Array.isArray(schema.enum)) {
    const choices = schema.enum.map((choice) => convertValue(choice, types)).filter((choice) => choice !== undefined);
    setKeyword(schema, "enum", choices.length ? choices : undefined);
  }
  for (const keyword of ["default", "const"]) {
    if (keyword in schema) setKeyword(schema, keyword, convertValue(schema[keyword], types));
  }
  if (!("default" in schema)) delete schema[SERVER_DEFAULT];
}
