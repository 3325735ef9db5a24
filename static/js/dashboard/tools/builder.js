// The parameter builder. The JSON Schema textarea is what gets saved; the rows are a view of it.
import { on } from "../../base.js";
import { selectTab } from "./controls.js";
import * as edit from "./schema.js";

const builder = document.getElementById("builder");
const source = document.getElementById("id_parameters");
const STRUCTURAL_KEYWORDS = ["type", "properties", "required", "items", edit.SERVER_DEFAULT];
let root;

const cloneTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

function writeSchema() {
  source.value = JSON.stringify(root, null, 2);
  source.dispatchEvent(new CustomEvent("input", { bubbles: true, detail: "builder" }));
}

/** Other parts of the form refer to top-level parameters by name. `to` is null for one that was removed. */
function dispatchRename(parent, from, to) {
  if (parent === root) document.dispatchEvent(new CustomEvent("parameter-renamed", { detail: { from, to } }));
}

function renderBuilder() {
  root = edit.parseValue(source.value);
  const isEditable = edit.isObject(root);
  builder.querySelector(".notice").hidden = isEditable;
  builder.querySelector("[data-rows]").replaceChildren(...(isEditable ? [buildPropertyList(root)] : []));
  showHiddenKeywords(builder.querySelector(":scope > [data-others]"), isEditable ? root : {}, STRUCTURAL_KEYWORDS);
}

/** Lists the keywords of `schema` that the builder has no input for. */
function showHiddenKeywords(line, schema, visibleKeywords) {
  const hiddenKeywords = Object.keys(schema).filter((keyword) => !visibleKeywords.includes(keyword));
  line.hidden = !hiddenKeywords.length;
  line.querySelector("code").textContent = hiddenKeywords.join(", ");
}

function buildPropertyList(parent) {
  const list = cloneTemplate("property-list");
  const add = list.querySelector("[data-add]");
  const names = Object.keys(edit.isObject(parent.properties) ? parent.properties : {});
  add.before(...names.map((name) => buildPropertyRow(parent, name)));
  add.addEventListener("click", () => {
    const name = edit.getFreeName(parent, "parameter");
    edit.addProperty(parent, name);
    const row = buildPropertyRow(parent, name);
    add.before(row);
    row.querySelector("[data-name]").select();
    writeSchema();
  });
  return list;
}

function buildPropertyRow(parent, name) {
  const row = cloneTemplate("schema-row");
  const [nameInput, required, remove] = ["name", "required", "remove"].map((role) => row.querySelector(`[data-${role}]`));
  row.dataset.step = `properties.${name}`;
  nameInput.value = name;
  required.checked = edit.getRequiredNames(parent).includes(name);
  let nameAtFocus = name;
  nameInput.addEventListener("focus", () => (nameAtFocus = name));
  nameInput.addEventListener("input", () => {
    const typedName = nameInput.value.trim();
    const isFree = (candidate) => candidate === name || (candidate && !(candidate in parent.properties));
    nameInput.setCustomValidity(isFree(typedName) ? "" : builder.dataset.nameTaken);
    nameInput.ariaInvalid = isFree(typedName) ? null : "true";
    // While the typed name is unusable, the schema holds the previous one, not the last usable prefix.
    const newName = [typedName, nameAtFocus, name].find(isFree);
    edit.renameProperty(parent, name, newName);
    dispatchRename(parent, name, newName);
    name = newName;
    row.dataset.step = `properties.${name}`;
    writeSchema();
  });
  nameInput.addEventListener("blur", () => nameInput.validity.valid || nameInput.reportValidity());
  required.addEventListener("input", () => {
    edit.setRequired(parent, name, required.checked);
    writeSchema();
  });
  remove.addEventListener("click", () => {
    edit.removeProperty(parent, name);
    dispatchRename(parent, name, null);
    row.parentElement.querySelector(":scope > [data-add]").focus();
    row.remove();
    writeSchema();
  });
  return bindRow(row, parent.properties[name]);
}

function buildItemRow(schema) {
  const row = cloneTemplate("schema-row");
  row.dataset.step = "items";
  row.querySelectorAll("[data-property-only]").forEach((element) => element.remove());
  row.querySelector("[data-item-only]").hidden = false;
  return bindRow(row, schema);
}

function bindRow(row, schema) {
  const type = row.querySelector("[data-type]");
  const fields = [...row.querySelectorAll("[data-keyword]")];
  if (!edit.isObject(schema)) {
    for (const control of [type, ...fields]) control.disabled = true;
    type.value = "";
    return row;
  }
  showType(type, schema);
  for (const field of fields) {
    field.addEventListener("input", () => {
      edit.setKeyword(schema, field.dataset.keyword, parseField(field, schema));
      if (field.dataset.keyword === "default") delete schema[edit.SERVER_DEFAULT];
      showServerDefault(row, schema);
      writeSchema();
    });
  }
  // Arrow keys change a select at each step, so every type is derived from the schema as it was last edited.
  let lastEdited;
  row.addEventListener("input", ({ target }) => target === type || (lastEdited = undefined));
  row.addEventListener("click", ({ target }) => target.closest("button") && (lastEdited = undefined));
  type.addEventListener("input", () => {
    lastEdited ??= JSON.stringify(schema);
    for (const keyword of Object.keys(schema)) delete schema[keyword];
    Object.assign(schema, edit.parseJson(lastEdited));
    edit.setType(schema, type.value ? edit.parseValue(type.value) : undefined);
    updateRowForType(row, schema, fields);
    writeSchema();
  });
  updateRowForType(row, schema, fields);
  row.querySelector("details").open = fields.some((field) => field.value && field.closest("details"));
  return row;
}

function showType(select, schema) {
  const value = edit.formatValue(schema.type);
  if (![...select.options].some((option) => option.value === value)) {
    select.add(new Option(edit.getTypes(schema).map(edit.formatValue).join(" | "), value));
  }
  select.value = value;
}

function showServerDefault(row, schema) {
  row.querySelector("[data-server-default]").hidden = !schema[edit.SERVER_DEFAULT];
}

function updateRowForType(row, schema, fields) {
  const types = edit.getTypes(schema);
  for (const field of fields) field.value = formatKeyword(field.dataset.keyword, schema);
  showServerDefault(row, schema);
  for (const field of fields.filter((candidate) => candidate.dataset.types)) {
    field.closest("label").hidden = !field.value && !field.dataset.types.split(" ").some((type) => types.includes(type));
  }
  const children = [];
  if (types.includes("object") || schema.properties) children.push(buildPropertyList(schema));
  if (edit.isObject(schema.items)) children.push(buildItemRow(schema.items));
  row.querySelector(":scope > [data-children]").replaceChildren(...children);
  showHiddenKeywords(row.querySelector(":scope > [data-others]"), schema, [...STRUCTURAL_KEYWORDS, ...fields.map((field) => field.dataset.keyword)]);
}

function formatKeyword(keyword, schema) {
  const value = schema[keyword];
  return keyword === "enum" && Array.isArray(value) ? value.map(edit.formatValue).join("\n") : edit.formatValue(value);
}

function parseField(field, schema) {
  if (!field.value) return undefined;
  if (!("typed" in field.dataset)) return edit.parseValue(field.value, !field.inputMode);
  const types = edit.getTypes(schema);
  const parseTyped = (text) => edit.parseValue(text, types.includes("string") && !(text === "null" && types.includes("null")));
  return field.dataset.keyword === "enum" ? field.value.split("\n").filter(Boolean).map(parseTyped) : parseTyped(field.value);
}

/** Returns the innermost row that contains `jsonPath`, such as "properties.city.type". */
export function findRow(jsonPath, container = builder) {
  const rows = container.querySelectorAll(":scope > * > [data-step], :scope > * > * > [data-step]");
  for (const row of rows) {
    const prefix = `${row.dataset.step}.`;
    if (`${jsonPath}.`.startsWith(prefix)) return findRow(jsonPath.slice(prefix.length), row) ?? row;
  }
  return null;
}

on("input", "#id_parameters", (_, event) => event.detail === "builder" || renderBuilder());
// The form is `novalidate`, and the server cannot see a name that the schema does not hold.
on("click", "#tool [name=publish]", (_, event) => {
  const invalidInput = builder.querySelector("[data-name]:invalid");
  if (!invalidInput) return;
  event.preventDefault();
  selectTab(document.querySelector("[aria-controls=builder]"));
  invalidInput.reportValidity();
});
on("click", "[data-declare]", (button) => {
  if (!edit.isObject(root)) return;
  for (const name of JSON.parse(button.dataset.declare)) {
    edit.addProperty(root, name);
    edit.setRequired(root, name, true);
  }
  writeSchema();
  renderBuilder();
});
renderBuilder();
