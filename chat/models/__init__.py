from chat.models.configuration import Assistant, AssistantVersion, ModelProfile, Provider, Secret, Tool, ToolVersion
from chat.models.conversations import Attachment, Conversation, Feedback, Message, PendingFile
from chat.models.policy import Quota, SiteSettings
from chat.models.runs import ModelCall, Run, ToolCall

__all__ = [
    "Assistant",
    "AssistantVersion",
    "Attachment",
    "Conversation",
    "Feedback",
    "Message",
    "ModelCall",
    "ModelProfile",
    "PendingFile",
    "Provider",
    "Quota",
    "Run",
    "Secret",
    "SiteSettings",
    "Tool",
    "ToolCall",
    "ToolVersion",
]
